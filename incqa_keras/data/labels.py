"""Checks a record and finds its answer in its passage, as people really label them."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterator

from incqa_keras.data.examples import Example
from incqa_keras.data.formats.records import Label, Record, text_of, without_decimal
from incqa_keras.questions import lone_surrogate

NEAR = 100  # characters around an occurrence that are compared with the question

_UNSEEN = ("Cc", "Cf", "Co", "Mn", "Zs", "Zl", "Zp")  # Unicode categories
_LINK = re.compile(r"(?:\w+://|/data/)\S+")
_SENTENCE_END = re.compile(r"[.!?]\s")
_UNSPACED_SCRIPTS = "\u0e00"  # from Thai on, a word may end between any two letters
_ALIKE = ("'\u2018\u2019", '"\u201c\u201d', "-\u2010\u2013\u2014")

_Found = tuple[int, str, str]  # where an answer starts, its text in the passage, and any repair


def to_example(record: Record, name: str, labelled: bool) -> Example:
    """The record as an example, which says what was repaired or why it cannot be used."""
    question, context = text_of(record.question), text_of(record.context)
    fault = record.fault or _text_fault(question, context)
    question, context = question or "", context or ""
    example = Example(
        name, question, context, document=record.document, fault=fault, labelled=False
    )
    if not labelled:
        return example
    if record.labels is None:
        return dataclasses.replace(example, fault=fault or record.unlabelled)

    texts = [label.text.strip() for label in record.labels if label.text]
    fault = fault or ("" if context.strip() else "its passage is empty")
    for index, label in enumerate(record.labels):
        if found := _locate(label, question, context):
            start, text, repair = found
            rest = (other for place, other in enumerate(record.labels) if place != index)
            answers = (text, *filter(None, (_reference(other, context) for other in rest)))
            return Example(name, question, context, answers, start, record.document, fault, repair)
    if record.labels:
        fault = fault or _why_not_found([text for text in texts if text], context)
    has_labels = bool(texts or not record.labels)
    return Example(
        name, question, context, tuple(texts), -1, record.document, fault, "", has_labels
    )


def _text_fault(question: str | None, context: str | None) -> str:
    if not question or not _visible(question):
        return "it has no question"
    if context is None:
        return "it has no context"
    if _LINK.fullmatch(context):
        return "its context is a link, not the text"
    if lone_surrogate(question) is not None or lone_surrogate(context) is not None:
        return "a lone surrogate is not valid Unicode"
    return ""


def _why_not_found(texts: list[str], context: str) -> str:
    if not texts:
        return "its answer is empty"
    partial = any(text in context for text in texts)
    return "its answer is not in its passage" + " as whole words" * partial


def _reference(label: Label, context: str) -> str:
    found = None if label.text else _locate(label, "", context)
    return found[1] if found else (label.text or "").strip()


def _locate(label: Label, question: str, context: str) -> _Found | None:
    if label.text is None:
        return _between_offsets(label, context)
    text = label.text.strip()
    if not _visible(text.replace("\\n", "")):
        return None
    given = None if label.start is None else label.start + label.text.index(text)
    for start, repair in _readings(given, context) if given is not None else ():
        if context.startswith(text, start):
            return start, text, repair
    if given is None and not any(map(str.isalnum, text)):  # a placeholder, such as "-"
        return None

    exact = _occurrences(re.escape(text), context)
    spans, repair = [span for span in exact if _whole_words(context, *span)], ""
    if not spans and given is not None:  # only an offset can vouch for part of a word
        spans = exact
    if not spans:
        spans = [s for s in _occurrences(_loose(text), context) if _whole_words(context, *s)]
        repair = "answer matched despite its case, spacing or spelling"
    if not spans:
        return None
    if given is None:  # the occurrence with the most of the question around it
        asked = _words(question)
        start, end = max(spans, key=lambda s: len(asked & _words(_sentence(context, *s))))
        repair = repair or "offset chosen among several occurrences" * (len(spans) > 1)
    else:
        start, end = min(spans, key=lambda span: abs(span[0] - given))
        repair = repair or "offset moved to the nearest occurrence"
    return start, context[start:end], repair


def _between_offsets(label: Label, context: str) -> _Found | None:
    """A label without text: the first way of counting that gives it whole words."""
    if label.start is None or label.end is None:
        return None
    both = zip(_readings(label.start, context), _readings(label.end, context), strict=True)
    found = [
        (context.index(text, start), text, repair)
        for (start, repair), (end, _) in both
        if end <= len(context) and _visible(text := context[start:end].strip())
    ]
    whole = [
        (s, text, repair) for s, text, repair in found if _whole_words(context, s, s + len(text))
    ]
    return next(iter(whole or found), None)


def _readings(offset: int, context: str) -> Iterator[tuple[int, str]]:
    """What `offset` is in code points, for each way that a tool may have counted it."""
    yield offset, ""
    for unit, encoding, size in (("UTF-16 units", "utf-16-le", 2), ("bytes", "utf-8", 1)):
        head = context.encode(encoding, "replace")
        past = max(0, offset - len(head) // size)
        yield len(head[: size * offset].decode(encoding, "ignore")) + past, f"offset counted {unit}"
    for saved, counted in (("\r\n", "\n"), ("\n", "\r\n")):
        ends = context.replace(saved, counted).count(counted, 0, offset) if saved in context else 0
        yield offset + ends * (len(saved) - len(counted)), "offset counted line ends otherwise"


def _occurrences(pattern: str, context: str) -> list[tuple[int, int]]:
    return [match.span(1) for match in re.finditer(f"(?=({pattern}))", context)]


def _loose(text: str) -> str:
    """A pattern for `text` as tools respell it: "\\n" for a line break, 1871.0 for 1871."""

    def alike(character: str) -> str:
        group = next((group for group in _ALIKE if character in group), character)
        return f"[{re.escape(group)}]"

    text = without_decimal(text).replace("\\n", " ")
    forms = dict.fromkeys(unicodedata.normalize(form, text) for form in ("NFC", "NFD"))
    patterns = (r"\s+".join("".join(map(alike, word)) for word in form.split()) for form in forms)
    return f"(?i:{'|'.join(patterns)})"


def _whole_words(context: str, start: int, end: int) -> bool:
    edges = (context[edge - 1 : edge + 1] for edge in (start, end) if 0 < edge < len(context))
    return not any(e.isdigit() or (e.isalpha() and max(e) < _UNSPACED_SCRIPTS) for e in edges)


def _sentence(context: str, start: int, end: int) -> str:
    before, after = context[max(0, start - NEAR) : start], context[end : end + NEAR]
    return f"{_SENTENCE_END.split(before)[-1]} {_SENTENCE_END.split(after)[0]}"


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _visible(text: str) -> bool:
    """Whether the tokenizer would keep any of it."""
    return any(unicodedata.category(c) not in _UNSEEN and c != "\ufffd" for c in text)
