"""`check`, `export` and `models`."""

import argparse
import dataclasses
import json

import zoo
from incqa_keras import run_folder
from incqa_keras.data.loading import Summary, read_examples
from zoo import registry
from zoo.cli.display import one_line


def check(arguments: argparse.Namespace) -> None:
    """Report which questions of a label file can be trained on, and why the others cannot."""
    summary = Summary.of(read_examples(arguments.data, arguments.split))
    if arguments.json:
        print(json.dumps(dataclasses.asdict(summary)))
    else:
        print(summary.counts())
        for verdict, causes in {"Repaired": summary.repaired, "Rejected": summary.rejected}.items():
            for name, cause in causes.items():
                print(one_line(f"{verdict} {name!r}: {cause}."))
    if not summary.usable:
        raise ValueError(f"No question in {arguments.data} can be used.")


def export(arguments: argparse.Namespace) -> None:
    """Write the next version of a SavedModel for TF Serving: text in, answers out."""
    print(zoo.export(arguments.model, arguments.out))


def models(arguments: argparse.Namespace) -> None:
    """List the zoo."""
    print(f"{'Name':<26}{'Weights':<9}{'SQuAD F1':<10}Model")
    for name, entry in registry.MODELS.items():
        weights = f1 = "-"
        if name in registry.shipped():
            weights = "default" if name == registry.DEFAULT_READER else "shipped"
            f1 = f"{run_folder.read_config(registry.preset(name)).scores['squad_dev']['f1']:.1f}"
        print(f"{name:<26}{weights:<9}{f1:<10}{entry.summary}")
