"""The options that `ask`, `predict` and `evaluate` share."""

import argparse
from typing import TYPE_CHECKING

import zoo
from incqa_keras.questions import Options, given_numbers
from zoo import registry

if TYPE_CHECKING:
    from incqa_keras.reading import Reader


def checked_options(arguments: argparse.Namespace) -> Options:
    options = Options(
        min_score=arguments.min_score,
        stop_threshold=arguments.stop_threshold,
        read_all=arguments.read_all,
        in_order=arguments.in_order,
    )
    given_numbers(options)
    return options


def reader_and_options(arguments: argparse.Namespace) -> tuple["Reader", Options]:
    """Load the chosen reader, after checking the options for it."""
    options = checked_options(arguments)
    return zoo.load(arguments.model or registry.DEFAULT_READER), options
