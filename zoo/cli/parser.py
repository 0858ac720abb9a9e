"""The commands' arguments."""

import argparse
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from incqa_keras import __version__
from zoo import registry
from zoo.cli import ask, commands, scoring, smoke_test, training

_DATA = "a JSON, JSONL, CSV, TSV or Parquet file, or squad or squad/v2.0"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}. See '{self.prog} --help'.")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """The options of a command line, with its function as `command`."""
    parser = _make_parser()
    options, rest = parser.parse_known_args(arguments)
    # argparse loses an optional positional that follows an option: ask QUESTION --json FILE.
    while rest and hasattr(options, "files") and not re.match("-.", rest[0]):
        options.files.append(rest.pop(0))
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return options


def _make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="incqa", description="Question answering that reads incrementally.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, command: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(command=command)
        return subparser

    sub = add("ask", ask.ask)
    sub.add_argument("question", metavar="QUESTION")
    sub.add_argument(
        "files", metavar="FILE", nargs="*", default=[], help="or folder; default: standard input"
    )
    _add_reading_options(sub)
    sub.add_argument("--top-k", type=int, metavar="K", help="list the K best answers")
    sub.add_argument("--encoding", default="utf-8-sig", help="of the text (default: UTF-8)")
    sub.add_argument("--json", action="store_true", help="print one JSON object per answer")

    sub = add("predict", scoring.predict)
    _add_data(sub, "validation")
    sub.add_argument("--out", metavar="FILE", type=Path, required=True, help="JSON Lines to write")
    _add_reading_options(sub)

    sub = add("evaluate", scoring.evaluate)
    _add_data(sub, "validation")
    sub.add_argument(
        "--predictions",
        metavar="FILE",
        type=Path,
        help="score this instead of a model: predict's output, or a JSON map from id to text",
    )
    sub.add_argument(
        "--articles", action="store_true", help="ask each question of its whole document"
    )
    sub.add_argument("--sample", type=int, metavar="N", help="only N questions, always the same")
    sub.add_argument("--report", metavar="DIR", type=Path, help="write DIR/index.html, with plots")
    _add_reading_options(sub)
    sub.add_argument("--json", action="store_true", help="print one JSON object")

    sub = add("check", commands.check)
    _add_data(sub, "train")
    sub.add_argument("--json", action="store_true", help="print one JSON object")

    sub = add("train", training.train)
    _add_training_options(sub, "RUN", "the run folder")
    sub.add_argument(
        "--max-minutes",
        type=float,
        default=math.inf,
        metavar="M",
        help="pause after M minutes of training, leaving a usable model",
    )

    sub = add("tune", training.tune)
    _add_training_options(sub, "DIR", "the search's folder; the winner is DIR/best")
    sub.add_argument("--trials", type=int, default=10, metavar="N", help="in all (default: 10)")
    sub.add_argument(
        "--space",
        metavar="KEY=A,B,C",
        action="append",
        default=[],
        help="values to try for an option or setting; repeatable",
    )
    sub.add_argument(
        "--read-cost",
        type=float,
        default=0.0,
        metavar="C",
        help="the F1 worth giving up to read 1%% less of the text (default: 0)",
    )

    sub = add("export", commands.export)
    sub.add_argument("model", metavar="MODEL", help="a zoo name or run folder")
    sub.add_argument("--out", metavar="DIR", type=Path, required=True, help="gets DIR/<version>")

    add("models", commands.models)
    sub = add("demo", commands.demo)
    _add_model(sub)
    sub.add_argument("--port", type=int, help="on 127.0.0.1 (default: the first free from 7860)")
    sub = add("smoke-test", smoke_test.smoke_test)
    sub.add_argument("names", metavar="NAME", nargs="*", help="default: every model")
    return parser


def _add_data(parser: argparse.ArgumentParser, split: str) -> None:
    parser.add_argument("data", metavar="DATA", type=Path, help=_DATA)
    parser.add_argument("--split", default=split, help=f"of a set given by name (default: {split})")


def _add_training_options(parser: argparse.ArgumentParser, out: str, out_help: str) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help=", ".join(registry.names()))
    add("--data", type=Path, required=True, help=_DATA)
    add("--out", metavar=out, type=Path, required=True, help=out_help)
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--pretrained", action="store_true", help="fine-tune the shipped weights")
    start.add_argument("--start-from", metavar="RUN", help="fine-tune another run's weights")
    add(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="a model option or training setting, such as slice_size=32 or epochs=1; repeatable",
    )
    add("--seed", type=int, help="short for --set seed=SEED (default: 0)")


def _add_model(parser: argparse.ArgumentParser) -> None:
    text = f"a zoo name or run folder (default: {registry.DEFAULT_READER})"
    parser.add_argument("--model", metavar="M", help=text)


def _add_reading_options(parser: argparse.ArgumentParser) -> None:
    _add_model(parser)
    add = parser.add_argument
    add("--min-score", type=float, metavar="S", help="give no answer under S; 0 forces one")
    add("--stop-threshold", type=float, metavar="T", help="stop reading at this confidence")
    add("--read-all", action="store_true", help="neither stop early nor skip")
    add("--in-order", action="store_true", help="read from the start, not the best slices first")
