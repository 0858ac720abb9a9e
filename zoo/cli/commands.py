"""`check`, `demo`, `export` and `models`."""

import argparse
import dataclasses
import importlib.util
import json
import os

import zoo
from incqa_keras import run_folder
from incqa_keras.data.loading import Summary, read_examples
from incqa_keras.options import check_number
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
        asked = Summary.of(read_examples(arguments.data, arguments.split, labelled=False)).usable
        hint = f" in training. predict needs no answers, and can take {asked:,}" if asked else ""
        raise ValueError(f"No question in {arguments.data} can be used{hint}.")


def demo(arguments: argparse.Namespace) -> None:
    """Serve a local page that shows a reader at work."""
    if not importlib.util.find_spec("gradio"):
        raise ValueError("The demo needs Gradio. In a clone, run: pip install '.[demo]'")
    if arguments.port is not None:
        check_number("--port", arguments.port, 1, 65535, whole=True)
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    reader = zoo.load(arguments.model or registry.DEFAULT_READER)
    reader.xla = False  # the page is paced for watching
    from zoo.demo import app

    app.serve(reader, arguments.port)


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
