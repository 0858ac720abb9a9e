"""One question on text that arrives in pieces, read locally or by a server."""

import dataclasses
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Generic, Protocol, Self, TypeVar

from incqa_keras.answer import Answer
from incqa_keras.questions import check_text

MOST_HELD = 4096  # characters

_ENDS_NO_WORD = re.compile(r"[A-Za-z0-9]*|[ \t\r\n]*")
_WORDS = re.compile(r"[^\s!-/:-@\[-`{-~]+|\S", re.ASCII)


class Position(Protocol):
    """How far one text has been read. It never changes; `after` gives the next."""

    @property
    def slack(self) -> int:
        """How many more tokens the next slice needs at least."""

    def after(self, texts: Sequence[str], final: bool) -> Self: ...

    def answers(self) -> list[Answer]: ...


P = TypeVar("P", bound=Position)


class Stream(Generic[P]):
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

    def __init__(self, cursor: P, is_one_token: Callable[[str], bool] = lambda _: False) -> None:
        self._is_one_token = is_one_token
        self.cursor = cursor
        self._held = ""  # text that cannot have finished a slice, kept back to save a call
        self._last_character = " "
        self._read("", final=False)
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
        held = self._held + text
        if len(held) >= MOST_HELD or self._may_finish_slice(held, text):
            self._read(held, final=False)
        else:
            self._held = held
        self._last_character = text[-1:] or self._last_character
        return self._best()

    def peek(self) -> Answer:
        """The best answer if the unfinished slice is read too. The stream is left as it was."""
        if self.done:
            return self._best()
        (answer,) = self.cursor.after([self._held], final=True).answers()
        return dataclasses.replace(answer.or_raise(), stop_reason="reading")

    def finish(self) -> Answer:
        """End the text and return the final answer."""
        if not self.done:
            self._read(self._held, final=True)
        return self._best()

    def _may_finish_slice(self, held: str, piece: str) -> bool:
        if _ENDS_NO_WORD.fullmatch(self._last_character + piece):
            return False
        # No word has more tokens than characters.
        words = _WORDS.findall("\0" * self._mid_word + unicodedata.normalize("NFD", held))
        return sum(1 if self._is_one_token(w) else len(w) for w in words) >= self.cursor.slack

    def _read(self, text: str, final: bool) -> None:
        self.cursor, self._held = self.cursor.after([text], final), ""
        (self._answer,) = self.cursor.answers()
        self._mid_word = text[-1:] not in " \t\r\n"  # then the next word is only part of one

    def _best(self) -> Answer:
        # An error comes on every call: text was dropped, so later offsets would be wrong.
        return self._answer.or_raise()
