"""Harder forms of labelled paragraphs: whole documents, and text without punctuation."""

import dataclasses
import functools
import re
from collections.abc import Sequence

from incqa_keras.data.examples import Example

_PUNCTUATION = re.compile(r'[!?;"()\n]|[.,:](?!\d)')


def as_articles(examples: Sequence[Example], keep_answer: bool = True) -> list[Example]:
    """Each question on all the passages of its document, joined by blank lines.

    Without `keep_answer`, its own passage is left out and it counts as unanswerable.
    """
    documents: dict[str, dict[str, None]] = {}
    for example in examples:
        documents.setdefault(example.document or example.context, {})[example.context] = None

    @functools.cache  # questions on one text share one string
    def joined(document: str, left_out: str | None) -> str:
        return "\n\n".join(passage for passage in documents[document] if passage != left_out)

    def moved(e: Example) -> Example:
        if not keep_answer:
            context = joined(e.document or e.context, e.context)
            return dataclasses.replace(e, context=context, answers=(), start=-1)
        context = joined(e.document or e.context, None)
        start = context.index(e.context) + e.start if e.start >= 0 else -1
        return dataclasses.replace(e, context=context, start=start)

    return [moved(example) for example in examples]


def unpunctuated(example: Example) -> Example:
    """The example as a transcript would have it. Marks become spaces, so offsets hold."""
    context = _PUNCTUATION.sub(" ", example.context)
    answers = tuple(context[example.start :][: len(answer)] for answer in example.answers[:1])
    if answers and not answers[0].strip():
        return example
    return dataclasses.replace(example, context=context, answers=answers)
