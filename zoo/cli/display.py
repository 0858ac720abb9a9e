"""How `incqa ask` shows answers to a person."""

import os
import re
import shutil
from pathlib import Path
from typing import TextIO

from incqa_keras import Answer

MARGIN = 200  # characters shown at most on each side of an answer
RECENT = 20_000  # characters of a stream in which a new best answer may still turn up

_ENDINGS = {
    "confident": "then stopped: confident",
    "rest_irrelevant": "and skipped the rest as irrelevant",
    "end_of_text": "to the end",
}
_SENTENCE_END = re.compile(r"""[.!?]["'”’)\]]*(?=\s|$)|[。！？]|\n\s*\n""")  # noqa: RUF001


def one_line(text: str) -> str:
    """`text` with each run of spaces and control characters as one space, so it stays text."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text)


class Excerpts:
    """Finds the sentence around an answer, in a whole text or in what it kept of a stream."""

    def __init__(self, text: str = "") -> None:
        self._recent = (0, text)  # an offset, and the text from there
        self._around_best = (0, "")

    def follow(self, piece: str, best: Answer) -> None:
        """Note a stream's next piece and its best answer so far. Memory stays bounded."""
        offset, text = self._recent
        dropped = max(0, len(text) - RECENT)
        self._recent = offset, text = offset + dropped, text[dropped:] + piece
        start = max(0, best.start - MARGIN)
        if start >= offset:
            self._around_best = (start, text[start - offset : best.end + MARGIN - offset])

    def sentence(self, answer: Answer) -> tuple[str, str]:
        """The rest of the answer's sentence, before it and after it."""
        start = max(0, answer.start - MARGIN)
        for offset, text in (self._recent, self._around_best):
            if offset <= start and answer.end <= offset + len(text):
                before = _SENTENCE_END.split(text[start - offset : answer.start - offset])[-1]
                after = text[answer.end - offset :][:MARGIN]
                end = _SENTENCE_END.search(after)
                return before.lstrip(), after[: end.end() if end else None].rstrip()
        return "", ""


def describe(answer: Answer, excerpts: Excerpts, file: Path | None = None) -> str:
    """An answer with its score, its file if one is given, and its sentence."""
    if not answer.text:
        return "No answer found. --min-score 0 gives the best guess."
    on, off = ("[", "]") if os.environ.get("NO_COLOR") else ("\x1b[1;32m", "\x1b[0m")
    before, after = map(one_line, excerpts.sentence(answer))
    text, place = one_line(answer.text), one_line(f", in {file}") if file else ""
    return f"{text}  (score {answer.score:.2f}{place})\n  {before}{on}{text}{off}{after}"


def amount_read(answer: Answer, length: int | None) -> str:
    """How much was read, of `length` characters if that is known, and why reading ended."""
    read = answer.characters_read
    amount = f"{read:,} characters"
    if length:
        amount = f"{read:,} of {length:,} characters ({read / length:.0%})"
    return f"Read {amount}, {_ENDINGS[answer.stop_reason]}."


class LiveLine:
    """Shows the best answer so far: in place on a terminal, elsewhere a line for each change."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._shown = ""

    def __enter__(self) -> "LiveLine":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._file.isatty():
            print("\r\x1b[K", end="", file=self._file, flush=True)

    def show(self, answer: Answer) -> None:
        best = f"{one_line(answer.text)} (score {answer.score:.2f})" if answer.text else "nothing"
        line = f"Best so far, after {answer.characters_read:,} characters: {best}"
        if self._file.isatty():
            line = line[: shutil.get_terminal_size().columns - 1]
            print(f"\r\x1b[K{line}", end="", file=self._file, flush=True)
        elif answer.text != self._shown:
            print(line, file=self._file, flush=True)
        self._shown = answer.text
