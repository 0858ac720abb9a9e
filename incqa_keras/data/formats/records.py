"""One question as a file gives it, and the names that its fields go by."""

import ast
import contextlib
import dataclasses
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

# Where a file has several names of one field, the first counts.
FIELDS = {
    "question": ("question", "questions", "question_text", "query"),
    "context": ("context", "contexts", "passage", "paragraph", "text", "document"),
    "answers": ("answers", "answer", "answer_text", "answers_text", "label"),
    "start": ("answer_start", "answers_answer_start", "start", "start_offset", "offset"),
    "id": ("id", "qid", "question_id"),
    "document": ("title", "document_id", "doc_id"),
    "impossible": ("is_impossible", "impossible", "unanswerable"),
}
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\d++""")
_BARE_ARRAY = re.compile(rf"\[\s*(?:(?:{_ITEM.pattern})\s*+)++\]")  # NumPy prints no commas
_YES = ("true", "yes", "y", "1", "1.0")


class Label(NamedTuple):
    """An answer's text, its place, or both. Neither is to be trusted."""

    text: str | None
    start: int | None = None
    end: int | None = None


@dataclasses.dataclass(frozen=True)
class Record:
    """`labels` is empty for an unanswerable question, and `None` where `unlabelled` says why."""

    place: str
    id: str | None = None
    question: object = None
    context: object = None
    labels: list[Label] | None = None
    document: str = ""
    unlabelled: str = "it has no answer, and is not marked unanswerable"
    fault: str = ""


def columns(names: Iterable[object]) -> dict[str, Any]:
    """Which of `names` holds each field."""
    found = {plain_name(name): name for name in names}
    fields = {
        field: found[known[0]]
        for field, aliases in FIELDS.items()
        if (known := [alias for alias in aliases if alias in found])
    }
    if "text" in found and fields["context"] != found["text"]:  # as in Haystack's table
        fields.setdefault("answers", found["text"])
    return fields


def plain_name(name: object) -> str:
    """A column's name, whatever its letter case and spacing."""
    return re.sub(r"[^a-z0-9#]+", "_", str(name).lower()).strip("_")


def flat_record(place: str, fields: Mapping[str, Any]) -> Record:
    """The record of a row whose keys are those of `FIELDS`."""
    name, document = (without_decimal(text_of(fields.get(key)) or "") for key in ("id", "document"))
    question, context = fields.get("question"), fields.get("context")
    record = Record(place, name.strip() or None, question, context, None, document)
    answers = fields.get("answers")
    if isinstance(answers, str) and (answers.strip() == "[]" or answers not in str(context)):
        answers = _unpacked(answers)
    try:
        labels = labels_of(answers, _unpacked(fields.get("start")))
    except (ValueError, RecursionError):
        return dataclasses.replace(record, unlabelled='its "answers" are in no known form')
    if str(fields.get("impossible")).strip().lower() not in _YES:
        cause = (
            record.unlabelled if "answers" in fields else 'it has no "answer" or "answers" field'
        )
        return dataclasses.replace(record, labels=labels, unlabelled=cause)
    if any(label.text and label.text in str(context) for label in labels or ()):
        return dataclasses.replace(record, unlabelled="it has an answer but is marked unanswerable")
    return dataclasses.replace(record, labels=[])


def without_decimal(text: str) -> str:
    """A whole number as it was before pandas wrote it as a float."""
    return re.sub(r"^(\d+)\.0$", r"\1", text)


def labels_of(answers: Any, start: Any = None) -> list[Label] | None:
    """From a text, a list of texts, SQuAD's list of objects, or Hugging Face's object of lists."""
    if isinstance(answers, Mapping):
        if not {"text", "start"} & answers.keys():
            raise ValueError
        text, start = answers.get("text"), answers.get("answer_start", answers.get("start"))
        if isinstance(text, list):
            return labels_of(text, start)
        return [Label(text_of(text), _offset(start), _offset(answers.get("end")))]
    if isinstance(answers, list):
        starts = (start if isinstance(start, list) else [start]) + [None] * len(answers)
        found = [
            label for pair in zip(answers, starts, strict=False) for label in labels_of(*pair) or ()
        ]
        return found if found or not answers else None
    text = text_of(answers)
    return [Label(text, _offset(start))] if text and text.strip() else None


def text_of(value: object) -> str | None:
    """A string, or a number as it would be written: a spreadsheet makes 1871 of "1871"."""
    if isinstance(value, float):
        return None if value != value else str(value).removesuffix(".0")
    return str(value) if isinstance(value, str | int) else None


def _offset(value: Any) -> int | None:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if (offset := int(float(value))) >= 0:
            return offset
    return None


def _unpacked(cell: Any) -> Any:
    """The list or object that a cell spells, as JSON or as Python prints NumPy's arrays."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("{", "[")):
        return cell
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell)
    with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        source = _ITEM.sub(r"\g<0>,", cell) if _BARE_ARRAY.fullmatch(cell) else cell
        return ast.literal_eval(_WithoutNumPy().visit(ast.parse(source.strip(), mode="eval")))
    return {} if cell.lstrip().startswith("{") else cell


class _WithoutNumPy(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> Any:
        wraps = re.fullmatch(r"(?:np\.)?(?:array|str_|u?int\d+)", ast.unparse(node.func))
        return self.visit(node.args[0]) if wraps and node.args else node
