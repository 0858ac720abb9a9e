"""One question on text that arrives in pieces, read locally or by a server."""

import dataclasses
import functools
import math
import re
import string
import unicodedata
from collections.abc import Callable, Sequence
from typing import Protocol, Self

from incqa_keras.answer import Answer
from incqa_keras.questions import check_text

MOST_HELD = 4096  # characters
MOST_COUNTED = 256  # characters; a longer piece goes straight to the cursor
PIECES_REMEMBERED = 1024

_WORDS = re.compile(r"[^\s!-/:-@\[-`{-~\u2010-\u2027]+|\S", re.ASCII)


class Position(Protocol):
    """How far one text has been read. It never changes; `after` gives the next."""

    @property
    def slack(self) -> int:
        """How many more tokens the next slice needs at least."""

    def after(self, texts: Sequence[str], final: bool) -> Self: ...

    def answers(self) -> list[Answer]: ...


class Stream[P: Position]:
    """Answers one question from text that arrives in pieces. `Reader.stream` makes one.

    The final answer does not depend on where the pieces are cut, and its offsets count
    from the start of the first piece.

    Example:
        stream = reader.stream("Where is the spare key kept?")
        for line in lines:
            stream.feed(line)
            if stream.done:
                break
        answer = stream.finish()
    """

    def __init__(self, cursor: P, most_tokens: Callable[[str], int] = len) -> None:
        self._count = _counter(most_tokens)
        self.cursor = cursor
        # Text that cannot have finished a slice is kept back, to save a call.
        self._held = self._tail = ""  # up to the last space, and after it
        self._missing = 0.0  # tokens that the next slice needs beyond those held
        self._before = ""  # in counting, stands for a word that the cursor has left open
        self._read("")
        self._best()  # a bad question fails at once

    @property
    def done(self) -> bool:
        """Whether the answer is final. Text fed after a confident stop is ignored."""
        return self._answer.stop_reason != "reading"

    def feed(self, text: str) -> Answer:
        """Take the next piece, and return the best answer from the finished slices."""
        check_text("text", text)
        if self.done:
            if self._best().stop_reason != "confident":
                raise ValueError("This stream is finished. Start another with reader.stream().")
            return self._best()
        new = self._tail + text
        cut = max(map(new.rfind, string.whitespace)) + 1
        ended, tail, before = new[:cut], new[cut:], "" if cut else self._before
        missing = self._missing - self._count(ended, self._before)
        held, in_tail = self._held + ended, self._count(tail, before)
        if in_tail and missing <= in_tail:
            self._read(held + tail)
        elif ended and (missing <= 0 or len(held) >= MOST_HELD):
            self._read(held, tail)  # an unfinished word would blur the cursor's `slack`
        else:
            self._held, self._tail, self._missing, self._before = held, tail, missing, before
        return self._best()

    def peek(self) -> Answer:
        """The best answer if the unfinished slice is read too. The stream is left as it was."""
        if self.done:
            return self._best()
        (answer,) = self.cursor.after([self._held + self._tail], final=True).answers()
        return dataclasses.replace(answer.or_raise(), stop_reason="reading")

    def finish(self) -> Answer:
        """End the text and return the final answer."""
        if not self.done:
            self._read(self._held + self._tail, final=True)
        return self._best()

    def _read(self, text: str, tail: str = "", final: bool = False) -> None:
        self.cursor, self._held, self._tail = self.cursor.after([text], final), "", tail
        (self._answer,) = self.cursor.answers()
        self._missing = self.cursor.slack
        # What follows may be part of an open word and, unless that ends in a letter, may end it.
        last = text[-1:]
        plain = last.isascii() and last.isalnum()
        self._before = "" if last in string.whitespace else "\0" if plain else ",\0"

    def _best(self) -> Answer:
        # An error comes on every call: text was dropped, so later offsets would be wrong.
        return self._answer.or_raise()


def _counter(most_tokens: Callable[[str], int]) -> Callable[[str, str], float]:
    """Gives no fewer than the tokens that a text settles, given what stands before it."""

    @functools.lru_cache(PIECES_REMEMBERED)
    def count(text: str, before: str) -> int:
        words = _WORDS.findall(before + unicodedata.normalize("NFD", text))
        if words and words[-1].isascii() and text[-1] not in string.whitespace:
            words.pop()  # it may yet go on
        return sum(map(most_tokens, words))

    def count_if_short(text: str, before: str) -> float:
        if len(text) >= MOST_COUNTED:
            return math.inf
        return count(text, before) if text else 0

    return count_if_short
