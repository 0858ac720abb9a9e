"""Exact match and F1, as SQuAD's official scripts define them."""

import re
import string
from collections import Counter
from collections.abc import Sequence

from incqa_keras.data.examples import Example

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


def f1(prediction: str, answers: Sequence[str]) -> float:
    """The best word overlap with any of `answers`, from 0 to 1."""
    predicted = Counter(words(prediction))
    best = 0.0
    for answer in answers:
        expected = Counter(words(answer))
        if shared := (predicted & expected).total():
            best = max(best, 2 * shared / (predicted.total() + expected.total()))
    return best


def official_scores(
    examples: Sequence[Example], predictions: Sequence[str | None]
) -> dict[str, float]:
    """`exact_match` and `f1`, from 0 to 100. A missing prediction, `None`, scores 0.

    SQuAD 2.0's rules apply when some example has no answer: an empty prediction is right
    there, and only there.
    """
    version_2 = any(not example.answers for example in examples)
    exact = overlap = 0.0
    for example, prediction in zip(examples, predictions, strict=True):
        if prediction is None:
            continue
        answers = [answer for answer in example.answers if not version_2 or words(answer)]
        if answers:
            exact += words(prediction) in map(words, answers)
            overlap += f1(prediction, answers)
        elif not words(prediction):
            exact, overlap = exact + 1, overlap + 1
    return {"exact_match": 100 * exact / len(examples), "f1": 100 * overlap / len(examples)}


def words(text: str) -> list[str]:
    """The words that count: in lower case, without punctuation or articles."""
    return _ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()
