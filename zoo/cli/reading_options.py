"""The options that `ask`, `predict` and `evaluate` share."""

import argparse
from typing import TYPE_CHECKING, Any

import zoo
from incqa_keras.options import ReadingSettings
from zoo import registry

if TYPE_CHECKING:
    from incqa_keras.reading import Reader


def reader_and_options(arguments: argparse.Namespace) -> tuple["Reader", dict[str, Any]]:
    """Load the chosen reader, after checking the options for it."""
    numbers = {name: getattr(arguments, name) for name in ("min_score", "stop_threshold")}
    given = {name: value for name, value in numbers.items() if value is not None}
    ReadingSettings(**given)
    reader = zoo.load(arguments.model or registry.DEFAULT_READER)
    return reader, {**given, "read_all": arguments.read_all, "in_order": arguments.in_order}
