"""`incqa ask`: one question, on a file or on text as it arrives."""

import argparse
import codecs
import dataclasses
import json
import select
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from incqa_keras import Answer
from incqa_keras.options import check_number
from incqa_keras.questions import Options
from zoo.cli.display import Excerpts, LiveLine, describe, one_line
from zoo.cli.reading_options import reader_and_options

if TYPE_CHECKING:
    from incqa_keras.reading import Reader

CHUNK = 65536  # bytes
PAUSE = 0.1  # seconds without input after which a pipe counts as slow


def ask(arguments: argparse.Namespace) -> None:
    """Answer a question from a text file, or from a pipe as its text arrives."""
    if not arguments.question.strip():
        raise ValueError("The question is empty.")
    if arguments.top_k is not None:
        check_number("--top-k", arguments.top_k, 1, whole=True)
    try:
        "".encode(arguments.encoding)
    except LookupError:
        raise ValueError(f"Unknown encoding {arguments.encoding!r}.") from None

    from_stdin = arguments.file == "-"
    name = "The input" if from_stdin else arguments.file
    with open(0 if from_stdin else arguments.file, "rb", 0, closefd=not from_stdin) as source:
        if source.isatty():
            print("Type or paste the text, and end it with Ctrl-D.", file=sys.stderr)
        pieces = _decode(source, name, arguments.encoding)
        if not from_stdin and Path(arguments.file).is_file():
            text = "".join(pieces)
            reader, options = _reader_and_options(arguments)
            answers = _ask_text(reader, arguments.question, text, arguments.top_k, options)
            excerpts, length = Excerpts(text), len(text)
        else:
            answers, excerpts = _ask_pipe(arguments, source, pieces)
            length = None
    _print(answers, excerpts, length, arguments.json)


def _reader_and_options(arguments: argparse.Namespace) -> tuple["Reader", Options]:
    reader, options = reader_and_options(arguments)
    if reader.model.independent_slices:
        reader.xla = False  # one question reads too few slices to pay for compiling
    return reader, options


def _ask_text(
    reader: "Reader", question: str, text: str, top_k: int | None, options: Options
) -> list[Answer]:
    ranked = reader.top_answers(question, text, top_k, **options) if top_k else []
    return ranked or [reader.answer(question, text, **options)]


def _ask_pipe(
    arguments: argparse.Namespace, source: BinaryIO, pieces: Iterator[str]
) -> tuple[list[Answer], Excerpts]:
    reader, options = _reader_and_options(arguments)
    options["in_order"] = True
    stream = reader.stream(arguments.question, **options)
    excerpts, kept = Excerpts(), []
    with LiveLine(sys.stderr) as live:
        for piece in pieces:
            best = stream.feed(piece)
            excerpts.follow(piece, best)
            if arguments.top_k:
                kept.append(piece)
            if stream.done:
                break
            if not select.select([source], [], [], PAUSE)[0]:
                live.show(stream.peek())
            elif sys.stderr.isatty():
                live.show(best)
    if arguments.top_k:
        text = "".join(kept)
        return _ask_text(reader, arguments.question, text, arguments.top_k, options), Excerpts(text)
    return [stream.finish()], excerpts


def _decode(source: BinaryIO, name: str, encoding: str) -> Iterator[str]:
    """The text of `source` as it arrives, with its line ends untouched."""
    try:
        yield from codecs.iterdecode(iter(lambda: source.read(CHUNK), b""), encoding)
    except UnicodeError:
        raise ValueError(
            f"{name} is not {encoding.removesuffix('-sig').upper()} text. "
            "Name its encoding with --encoding, such as cp1252 or utf-16."
        ) from None


def _print(answers: list[Answer], excerpts: Excerpts, length: int | None, as_json: bool) -> None:
    if as_json:
        for answer in answers:
            print(json.dumps(dataclasses.asdict(answer)))
    elif sys.stdout.isatty():
        print(describe(answers, excerpts, length))
    elif answers[0].text:
        print("\n".join(one_line(answer.text) for answer in answers))
    else:
        print("No answer found.", file=sys.stderr)
