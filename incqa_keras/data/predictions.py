"""Files of predicted answers: our JSON Lines, and the leaderboard's id-to-text map."""

import dataclasses
import gzip
import io
import json
from collections.abc import Iterable
from pathlib import Path

from incqa_keras.answer import Answer
from incqa_keras.files import parse_json, read_json_text, replacing


def write_predictions(path: Path, answers: Iterable[tuple[str, Answer]]) -> None:
    """Write one JSON line per `(id, answer)`. A failure leaves an earlier file as it was."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with replacing(path) as temporary, opener(temporary, "wt", encoding="utf-8") as file:
        for name, answer in answers:
            file.write(json.dumps({"id": name, **dataclasses.asdict(answer)}) + "\n")


def read_predictions(path: Path) -> dict[str, str]:
    """The predicted text for each id."""
    text = read_json_text(path)
    lines = [(n, line) for n, line in enumerate(io.StringIO(text, newline=None), 1) if line.strip()]
    if not _is_json_lines([line for _, line in lines[:2]]):
        answers = parse_json(text, path)
        if not isinstance(answers, dict) or not all(isinstance(a, str) for a in answers.values()):
            raise ValueError(f"{path} is neither a map from id to text nor incqa predict's output.")
        return answers

    answers = {}
    for number, line in lines:
        record = parse_json(line, f"{path}, line {number},")
        if not _has_fields(record):
            raise ValueError(f'{path}, line {number}, lacks an "id" or a "text".')
        if str(record["id"]) in answers:
            raise ValueError(f"{path}, line {number}, repeats the id {record['id']!r}.")
        answers[str(record["id"])] = record["text"]
    return answers


def _is_json_lines(first_lines: list[str]) -> bool:
    try:
        first = json.loads(first_lines[0])
    except (IndexError, ValueError, RecursionError):
        return False
    return len(first_lines) > 1 or _has_fields(first)


def _has_fields(record: object) -> bool:
    return isinstance(record, dict) and "id" in record and isinstance(record.get("text"), str)
