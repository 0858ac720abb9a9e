"""Reads SQuAD 1.1 and 2.0 JSON."""

import dataclasses
import logging
import os
import re
from pathlib import Path
from typing import Any

from incqa_keras.data.examples import Example
from incqa_keras.files import parse_json, read_json_text

_log = logging.getLogger(__name__)


def read_squad(path: str | os.PathLike[str], labelled: bool = True) -> list[Example]:
    """The questions of a SQuAD-format file, gzipped or not.

    An `answer_start` that is missing or off moves to the nearest occurrence of the
    answer. An answer that is nowhere in its passage gets a `start` of -1. A repeated
    id gets `#2`, `#3` and so on appended.

    Args:
        path: The file.
        labelled: Read the answers, which every question must then have.
    """
    path = Path(path)
    content = parse_json(read_json_text(path), path)
    examples: list[Example] = []
    moved = 0
    place = "the file"
    try:
        for number, article in enumerate(_get(content, "data", list), 1):
            place = f"article {number}"
            for paragraph in _get(article, "paragraphs", list):
                place = f"a paragraph of article {number}"
                context = _get(paragraph, "context", str)
                document = str(article.get("title") or f"article {number}")
                for record in _get(paragraph, "qas", list):
                    place = f"question {len(examples) + 1}"
                    question = _get(record, "question", str)
                    name = str(record.get("id", len(examples) + 1))
                    answers, given = _answers(record) if labelled else ((), -1)
                    start = _nearest(context, answers[0], given) if answers else -1
                    moved += start not in (given, -1)
                    examples.append(Example(name, question, context, answers, start, document))
    except ValueError as error:
        raise ValueError(f"{path} is not in SQuAD format: {place} {error}.") from None
    if not examples:
        raise ValueError(f"{path} holds no questions.")
    if moved:
        _log.warning("%s: moved %d answer offsets to the answer's nearest occurrence.", path, moved)
    return _with_distinct_ids(examples, path)


def _with_distinct_ids(examples: list[Example], path: Path) -> list[Example]:
    given = {example.id for example in examples}
    copies: dict[str, int] = {}
    renamed = []
    for index, example in enumerate(examples):
        copies[example.id] = copies.get(example.id, 0) + 1
        if copies[example.id] > 1:
            while (name := f"{example.id}#{copies[example.id]}") in given:
                copies[example.id] += 1
            examples[index] = dataclasses.replace(example, id=name)
            renamed.append(name)
    if renamed:
        _log.warning("%s: renamed %d duplicate ids, as in %r.", path, len(renamed), renamed[0])
    return examples


def _get(record: Any, key: str, kind: type) -> Any:
    value = record.get(key) if isinstance(record, dict) else None
    if not isinstance(value, kind):
        raise ValueError(f'has no "{key}" {"list" if kind is list else "text"}')
    return value


def _answers(record: dict[str, Any]) -> tuple[tuple[str, ...], int]:
    if record.get("is_impossible") is True:
        return (), -1
    answers = _get(record, "answers", list)
    texts = tuple(_get(answer, "text", str) for answer in answers)
    start = answers[0].get("answer_start") if answers else None
    try:
        return texts, -1 if start is None else int(start)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f'has an "answer_start" of {start!r}') from None


def _nearest(context: str, answer: str, start: int) -> int:
    if start >= 0 and context.startswith(answer, start):
        return start
    places = (match.start() for match in re.finditer(f"(?={re.escape(answer)})", context))
    return min(places, key=lambda place: abs(place - start), default=-1)
