"""Checks of what callers ask, shared by `Reader` and the serving client. No TensorFlow."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypedDict

from incqa_keras.answer import Answer
from incqa_keras.options import check_number, refuse_unknown

MAX_WHOLE_TEXT = 10_000_000  # characters that are ranked, or served, in one piece

Pair = tuple[str, str]


class Options(TypedDict, total=False):
    """What every reading method takes. `None` means the reader's own setting.

    Attributes:
        min_score: Under this score the answer is empty, and reading goes on. 0 forces one.
        stop_threshold: The stop head's confidence at which reading ends.
        read_all: Neither stop early nor skip.
        in_order: Read from the start, as a stream does, rather than the most relevant
            slices first. Recurrent models always do.
    """

    min_score: float | None
    stop_threshold: float | None
    read_all: bool
    in_order: bool


def given_numbers(options: Options) -> dict[str, float]:
    """Check all `options`, and return the thresholds that they set."""
    refuse_unknown("option", options, Options.__annotations__)
    numbers = {}
    for name, value, most in (
        ("min_score", options.get("min_score"), 1),
        ("stop_threshold", options.get("stop_threshold"), math.inf),
    ):
        if value is not None:
            check_number(name, value, 0, most)
            numbers[name] = float(value)
    return numbers


def lone_surrogate(text: str) -> int | None:
    """Where `text` first has a character that UTF-8 cannot hold, if it has one."""
    try:
        text.isascii() or text.encode()
    except UnicodeEncodeError as error:
        return error.start
    return None


def check_text(name: str, text: object) -> None:
    """Raise a `ValueError` unless `text` is a string that UTF-8 can hold."""
    if not isinstance(text, str):
        raise ValueError(f"The {name} must be a str, not {type(text).__name__}.")
    if (place := lone_surrogate(text)) is not None:
        raise ValueError(f"The {name} has a lone surrogate at character {place}.")


def check_pair(pair: object, whole: bool) -> None:
    """Check a question and its text, which has a limit if it is to be taken `whole`."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError("Each row must be a (question, context) pair.")
    check_text("question", pair[0])
    check_text("context", pair[1])
    if whole and len(pair[1]) > MAX_WHOLE_TEXT:
        raise ValueError(TOO_LONG)


TOO_LONG = f"The text is over the limit of {MAX_WHOLE_TEXT:,} characters. A stream has no limit."


def answer_in_batches(
    pairs: Iterable[Pair],
    answer: Callable[[list[Pair]], list[Answer]],
    most_rows: int,
    whole: bool,
    enough_characters: int = 500_000,
) -> Iterator[Answer]:
    """Lazily `answer` the good pairs, some at a time. A bad one gets its error, in its place."""
    rows: list[Pair | Answer] = []
    characters = 0

    def answered() -> Iterator[Answer]:
        good = [row for row in rows if not isinstance(row, Answer)]
        answers = iter(answer(good) if good else ())
        return (row if isinstance(row, Answer) else next(answers) for row in rows)

    for pair in pairs:
        try:
            check_pair(pair, whole)
        except ValueError as error:
            rows.append(Answer(error=str(error)))
        else:
            rows.append(pair)
            characters += len(pair[1]) if whole else 0
        if len(rows) == most_rows or characters >= enough_characters:
            yield from answered()
            rows, characters = [], 0
    yield from answered()
