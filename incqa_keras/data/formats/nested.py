"""JSON and JSON Lines: SQuAD, Haystack, MRQA, Label Studio and Hugging Face's flat rows."""

import dataclasses
import functools
import itertools
import json
from collections.abc import Iterator, Mapping
from typing import Any

from incqa_keras.data.formats.records import Label, Record, columns, flat_record, labels_of
from incqa_keras.files import parse_json

_columns = functools.lru_cache(maxsize=64)(columns)  # rows share their keys


def read_json(
    head: list[str], rest: Iterator[str], name: object, skip_broken_lines: bool
) -> Iterator[Record]:
    """JSON Lines are read one by one, and any other JSON whole.

    Args:
        head, rest: The file's lines, up to its first one with text and after that.
        skip_broken_lines: Give a record with a fault for one, unless the file ends inside it.
    """
    try:
        first = json.loads(head[-1])
    except (ValueError, RecursionError):
        yield from records_in(parse_json("".join([*head, *rest]), name), "", name)
        return
    lines = ((n, line) for n, line in enumerate(rest, len(head) + 1) if line.strip())
    following = list(itertools.islice(lines, 1))
    yield from records_in(first, f"line {len(head)}" * bool(following), name)
    for number, line in itertools.chain(following, lines):
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = f"not valid JSON: {getattr(error, 'msg', error)}"
            if not (skip_broken_lines and line.endswith(("\n", "\r"))):
                raise ValueError(f"{name}, line {number}, is {cause}.") from None
            yield Record(f"line {number}", fault=f"line {number} is {cause}")
        else:
            yield from records_in(value, f"line {number}", name)


def records_in(value: Any, place: str, name: object, document: str = "") -> Iterator[Record]:
    """The questions in a JSON value. Its format is told by its keys."""

    def each(items: Any, what: str) -> Iterator[tuple[Any, str]]:
        if not isinstance(items, list):
            raise ValueError(f"{name}{', ' * bool(place)}{place}: expected a list of {what}s.")
        prefix = f"{place}, " * bool(place)
        return ((item, f"{prefix}{what} {number}") for number, item in enumerate(items, 1))

    if isinstance(value, list) and not place:
        for item, where in each(value, "record"):
            yield from records_in(item, where, name)
    elif not isinstance(value, Mapping):
        yield Record(place or "the file", fault="it is not a JSON object")
    elif "qas" in value:
        context = _fields(value)
        for item, where in each(value["qas"], "question"):
            shared = {
                "context": context.get("context"),
                "document": document or context.get("document"),
            }
            yield _question(item, where, shared)
    elif {"question", "context"} <= (fields := _fields(value)).keys():
        if isinstance(fields["question"], Mapping) and not place:
            raise ValueError(f'{name} holds columns, not rows. In pandas, use orient="records".')
        yield flat_record(place or "record 1", fields)
    elif "paragraphs" in value:
        for item, where in each(value["paragraphs"], "paragraph"):
            yield from records_in(item, where, name, str(value.get("title") or place))
    elif isinstance(value.get("data"), Mapping):
        yield _task(value, place or "the task")
    elif "data" in value:
        for item, where in each(value["data"], "article"):
            yield from records_in(item, where, name)
    elif list(value) != ["header"]:  # MRQA's first line
        yield flat_record(place or "record 1", fields)


def _fields(value: Mapping[str, Any]) -> dict[str, Any]:
    return {field: value[key] for field, key in _columns(tuple(value)).items()}


def _question(value: Any, place: str, shared: dict[str, Any]) -> Record:
    if not isinstance(value, Mapping):
        return Record(place, fault="it is not a JSON object")
    record = flat_record(place, {**_fields(value), **shared})
    try:  # MRQA marks where its answers start, and may spell them in another case
        marked = [
            Label(found if found.lower() == answer["text"].lower() else answer["text"], start)
            for answer in value.get("detected_answers", ())
            for start, end in answer["char_spans"][:1]
            for found in [shared["context"][start : end + 1]]
        ]
    except (AttributeError, KeyError, TypeError, ValueError):
        return dataclasses.replace(
            record, labels=None, unlabelled='its "detected_answers" are malformed'
        )
    if not marked:
        return record
    others = [label for label in record.labels or () if label.text != marked[0].text]
    return dataclasses.replace(record, labels=marked[:1] + others)


def _task(task: Mapping[str, Any], place: str) -> Record:
    """A Label Studio task. One that nobody labelled says nothing about its answer."""
    fields = {"id": task.get("id"), **_fields(task["data"]), "answers": None}
    record = flat_record(
        place, {**fields, "context": task["data"].get("text", fields.get("context"))}
    )
    try:
        done = [a for a in task.get("annotations") or () if not a.get("was_cancelled")]
        values = [result.get("value", {}) for annotation in done for result in annotation["result"]]
        spans = [value for value in values if "start" in value]
        spans = spans or [value for value in values if "text" in value]  # typed answers
        if not done or (values and not spans):
            return dataclasses.replace(record, unlabelled="the task was skipped or has no span")
        return dataclasses.replace(record, labels=labels_of(spans))
    except (AttributeError, KeyError, TypeError, ValueError):
        return dataclasses.replace(record, unlabelled='its "annotations" are malformed')
