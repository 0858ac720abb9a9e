"""`train` and `tune`."""

import argparse
import contextlib
import os
from typing import Any

import zoo
from zoo import factory


def train(arguments: argparse.Namespace) -> None:
    """Train or fine-tune a model, on all visible GPUs or the CPU. The same command resumes."""
    config = zoo.train(
        arguments.name,
        arguments.data,
        arguments.out,
        arguments.start_from or arguments.pretrained,
        arguments.max_minutes,
        **_prepare(arguments),
    )
    report = f"{arguments.out}: step {config.progress['step']} of {config.progress['steps']}"
    for key, label in {"held_out": ", held-out", "held_out_before": "; before training,"}.items():
        if scores := config.scores.get(key):
            report += f"{label} exact match {scores['exact_match']:.1f}, F1 {scores['f1']:.1f}"
    print(report)


def tune(arguments: argparse.Namespace) -> None:
    """Search for good settings with Keras Tuner. The same command resumes."""
    space = dict(_pair("--space", text) for text in arguments.space)
    results = zoo.tune(
        arguments.name,
        arguments.data,
        arguments.out,
        arguments.trials,
        pretrained=arguments.start_from or arguments.pretrained,
        space={key: [_value(text) for text in values.split(",")] for key, values in space.items()},
        read_cost=arguments.read_cost,
        **_prepare(arguments),
    )
    for result in results:
        print(
            "  ".join(
                f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in result.items()
            )
        )
    print(f"The best is the run folder {arguments.out / 'best'}.")


def _prepare(arguments: argparse.Namespace) -> dict[str, Any]:
    """Set the process up for training, and return the `--set` settings."""
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # trains far faster on a CPU
    settings = parse_settings(arguments.set)
    if arguments.seed is not None:
        settings["seed"] = arguments.seed
    factory.check_settings(arguments.name, settings)  # before one collides with a named argument
    return settings


def parse_settings(texts: list[str]) -> dict[str, Any]:
    """The `KEY=VALUE` arguments of `--set`."""
    return {key: _value(text) for key, text in (_pair("--set", s) for s in texts)}


def _pair(option: str, text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"{option} takes KEY=VALUE, not {text!r}.")
    return key, value


def _value(text: str) -> object:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return text
