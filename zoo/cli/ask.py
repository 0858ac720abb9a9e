"""`incqa ask`: one question, on files or on text as it arrives."""

import argparse
import dataclasses
import json
import select
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from incqa_keras import Answer
from incqa_keras.options import check_number
from incqa_keras.questions import Options
from zoo.cli import texts
from zoo.cli.display import Excerpts, LiveLine, amount_read, describe, one_line
from zoo.cli.reading_options import reader_and_options

if TYPE_CHECKING:
    from incqa_keras.reading import Reader

PAUSE = 0.1  # seconds without input after which a pipe counts as slow
FILES_WORTH_COMPILING = 200


class _Found(NamedTuple):
    answer: Answer
    excerpts: Excerpts
    file: Path | None = None  # where there were several


def ask(arguments: argparse.Namespace) -> None:
    """Answer a question from text files or folders, or from a pipe as its text arrives."""
    if not arguments.question.strip():
        raise ValueError("The question is empty.")
    if arguments.top_k is not None:
        check_number("--top-k", arguments.top_k, 1, whole=True)
    try:
        "".encode(arguments.encoding)
    except LookupError:
        raise ValueError(f"Unknown encoding {arguments.encoding!r}.") from None

    first, *others = arguments.files or ["-"]
    several = others or (first != "-" and Path(first).is_dir())
    found, summary = _ask_files(arguments) if several else _ask_one(arguments, first)
    if arguments.json:
        for answer, _, file in found:
            print(json.dumps(dataclasses.asdict(answer) | ({"file": str(file)} if file else {})))
    elif sys.stdout.isatty():
        print(*(describe(*one) for one in found), summary, sep="\n")
    elif found[0].answer.text:
        for answer, _, file in found:
            print(*(one_line(str(part)) for part in (answer.text, file) if part), sep="\t")
    else:
        print("No answer found.", file=sys.stderr)


def _ask_one(arguments: argparse.Namespace, name: str) -> tuple[list[_Found], str]:
    from_stdin = name == "-"
    with open(0 if from_stdin else name, "rb", 0, closefd=not from_stdin) as source:
        if source.isatty():
            print("Type or paste the text, and end it with Ctrl-D.", file=sys.stderr)
        pieces = texts.decode(source, "The input" if from_stdin else name, arguments.encoding)
        if from_stdin or not Path(name).is_file():
            found = _ask_pipe(arguments, source, pieces)
            return found, amount_read(found[0].answer, None)
        text = "".join(pieces)
    found = _ask_text(arguments, *_reader_and_options(arguments), text)
    return found, amount_read(found[0].answer, len(text))


def _ask_files(arguments: argparse.Namespace) -> tuple[list[_Found], str]:
    """Each file is read on its own, and the scores decide between them."""
    files = texts.find_files(arguments.files)
    reader, options = _reader_and_options(arguments, len(files))
    best: list[_Found] = []
    read = length = 0
    for file, text in texts.read_files(files, arguments.encoding):
        try:
            found = _ask_text(arguments, reader, options, text, file)
        except ValueError as error:
            raise ValueError(f"{file}: {error}") from None
        read, length = read + found[0].answer.characters_read, length + len(text)
        best = sorted(best + found, key=lambda one: -one.answer.score)[: arguments.top_k or 1]
    summary = f"Read {read:,} of {length:,} characters, in {len(files):,} files."
    return [one for one in best if one.answer.text] or best[:1], summary


def _reader_and_options(arguments: argparse.Namespace, files: int = 1) -> tuple["Reader", Options]:
    reader, options = reader_and_options(arguments)
    if reader.model.independent_slices:  # one question reads too few slices to pay for compiling
        reader.xla &= files >= FILES_WORTH_COMPILING
    return reader, options


def _ask_text(
    arguments: argparse.Namespace,
    reader: "Reader",
    options: Options,
    text: str,
    file: Path | None = None,
) -> list[_Found]:
    question, top_k = arguments.question, arguments.top_k
    ranked = reader.top_answers(question, text, top_k, **options) if top_k else []
    answers = ranked or [reader.answer(question, text, **options)]
    return [_Found(answer, Excerpts(text), file) for answer in answers]


def _ask_pipe(
    arguments: argparse.Namespace, source: BinaryIO, pieces: Iterator[str]
) -> list[_Found]:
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
        return _ask_text(arguments, reader, options, "".join(kept))
    return [_Found(stream.finish(), excerpts)]
