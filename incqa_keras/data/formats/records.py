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
    "answers": ("answers", "answer", "answer_text", "answers_text"),
    "start": ("answer_start", "answers_answer_start", "start", "offset"),
    "id": ("id", "qid", "question_id"),
    "document": ("title", "document_id", "doc_id"),
    "impossible": ("is_impossible", "impossible", "unanswerable"),
}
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
    """Which of `names` holds each field, whatever its letter case and spacing."""
    found = {re.sub(r"[\W_]+", "_", str(name)).strip("_").lower(): name for name in names}
    return {
        field: found[known[0]]
        for field, aliases in FIELDS.items()
        if (known := [alias for alias in aliases if alias in found])
    }


def flat_record(place: str, fields: Mapping[str, Any]) -> Record:
    """The record of a row whose keys are those of `FIELDS`."""
    name, document = (text_of(fields.get(key)) or "" for key in ("id", "document"))
    record = Record(
        place, name.strip() or None, fields.get("question"), fields.get("context"), None, document
    )
    if str(fields.get("impossible")).strip().lower() in _YES:
        return dataclasses.replace(record, labels=[])
    answers, start = fields.get("answers"), _unpacked(fields.get("start"))
    if isinstance(answers, str) and not (
        answers.strip() != "[]" and answers in str(record.context)
    ):
        answers = _unpacked(answers)
    try:
        return dataclasses.replace(record, labels=labels_of(answers, start))
    except ValueError:
        return dataclasses.replace(record, unlabelled='its "answers" are in no known form')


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
        return ast.literal_eval(_WithoutArrays().visit(ast.parse(cell.strip(), mode="eval")))
    return {} if cell.lstrip().startswith("{") else cell


class _WithoutArrays(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        return node.args[0] if ast.unparse(node.func) == "array" and node.args else node
