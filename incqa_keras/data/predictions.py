"""Files of predicted answers: our JSON Lines, and the leaderboard's id-to-text map."""

import dataclasses
import gzip
import hashlib
import io
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from incqa_keras.answer import Answer
from incqa_keras.data.examples import Example
from incqa_keras.files import lock, parse_json, read_json_text, replacing, writable

_DIGEST = 16  # characters


def write_predictions(
    path: Path,
    examples: Iterable[Example],
    answer: Callable[[Iterator[Example]], Iterable[Answer]],
    reader_id: str,
) -> tuple[int, int]:
    """Write one JSON line per example, and return how many there were and how many resumed.

    Answers gather in a hidden journal, and `path` is replaced only once all are there. A
    later call takes over the journal's answers for as long as they are of the same
    questions and `reader_id`.
    """

    def digest(e: Example) -> bytes:
        facts = json.dumps([reader_id, e.id, e.question, e.context, e.fault])
        return hashlib.sha256(facts.encode()).hexdigest()[:_DIGEST].encode()

    remaining, resumed = iter(examples), 0
    first = list(itertools.islice(remaining, 1))  # a bad file fails before anything is written
    remaining = itertools.chain(first, remaining)
    journal_path = writable(path).with_name(f".{path.name}.journal")
    with journal_path.open("a+b") as journal:
        lock(journal.fileno(), f"Another process is writing {path}.")
        journal.seek(0)
        for example in remaining:
            line = journal.readline()
            if not (line.startswith(digest(example)) and line.endswith(b"\n")):
                journal.seek(-len(line), io.SEEK_CUR)
                remaining = itertools.chain([example], remaining)
                break
            resumed += 1
        journal.truncate()

        count, (asked, named) = resumed, itertools.tee(remaining)
        try:
            for found, example in zip(answer(asked), named, strict=True):
                fields = json.dumps({"id": example.id, **dataclasses.asdict(found)})
                journal.write(digest(example) + fields.encode() + b"\n")
                journal.flush()
                count += 1
        finally:
            if not count:
                journal_path.unlink()

        journal.seek(0)
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with replacing(path) as temporary, opener(temporary, "wb") as file:
            file.writelines(line[_DIGEST:] for line in journal)
        journal_path.unlink(missing_ok=True)
    return count, resumed


def read_predictions(path: Path) -> dict[str, Answer]:
    """The answer for each id, with as many of its fields as the file gives."""
    text = read_json_text(path)
    lines = [(n, line) for n, line in enumerate(io.StringIO(text, newline=None), 1) if line.strip()]
    if not _is_json_lines([line for _, line in lines[:2]]):
        answers = parse_json(text, path)
        if not isinstance(answers, dict) or not all(isinstance(a, str) for a in answers.values()):
            raise ValueError(f"{path} is neither a map from id to text nor incqa predict's output.")
        return {name: Answer(given, -1) for name, given in answers.items()}

    answers = {}
    for number, line in lines:
        record = parse_json(line, f"{path}, line {number},")
        if not _has_fields(record):
            raise ValueError(f'{path}, line {number}, lacks an "id" or a "text".')
        if str(record["id"]) in answers:
            raise ValueError(f"{path}, line {number}, repeats the id {record['id']!r}.")
        fields = {k: v for k, v in record.items() if type(v) is type(vars(Answer()).get(k, ...))}
        answers[str(record["id"])] = Answer(**{"start": -1, **fields})
    return answers


def _is_json_lines(first_lines: list[str]) -> bool:
    try:
        first = json.loads(first_lines[0])
    except (IndexError, ValueError, RecursionError):
        return False
    return len(first_lines) > 1 or _has_fields(first)


def _has_fields(record: object) -> bool:
    return isinstance(record, dict) and "id" in record and isinstance(record.get("text"), str)
