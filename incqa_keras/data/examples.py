"""A labelled question, and the split that keeps documents apart."""

import dataclasses
import random
from collections import Counter
from collections.abc import Sequence

MOST_HELD_OUT = 3000  # questions; more would only cost time


@dataclasses.dataclass(frozen=True)
class Example:
    """One question on one passage.

    Attributes:
        answers: The accepted texts; empty if the passage has no answer.
        start: Where the first answer stands in `context`, in code points; -1 if nowhere.
        document: What the passage is part of. No document is on both sides of a split.
        fault, repair: Why it cannot be trained on, and what the loader changed.
        labelled: False if nothing is known of its answer.
    """

    id: str
    question: str
    context: str
    answers: tuple[str, ...] = ()
    start: int = -1
    document: str = ""
    fault: str = ""
    repair: str = ""
    labelled: bool = True


def sample(examples: Sequence[Example], count: int) -> list[Example]:
    """Up to `count` examples at random, always the same ones. More only adds to fewer."""
    shuffled = list(examples)
    random.Random(0).shuffle(shuffled)
    return shuffled[:count]


def split_by_document(
    examples: Sequence[Example], share: float, seed: int = 0
) -> tuple[list[Example], list[Example]]:
    """Return training examples, and about `share` of the examples held out.

    Where whole documents are too large for that, passages are held out instead.
    """
    wanted = min(share * len(examples), MOST_HELD_OUT)
    groups = [example.document or example.context for example in examples]
    held = _choose_groups(groups, wanted, seed)
    if sum(group in held for group in groups) < wanted / 2:
        groups = [example.context for example in examples]
        held = _choose_groups(groups, wanted, seed)
    return (
        [example for example, group in zip(examples, groups, strict=True) if group not in held],
        [example for example, group in zip(examples, groups, strict=True) if group in held],
    )


def _choose_groups(groups: list[str], wanted: float, seed: int) -> set[str]:
    """Random groups with about `wanted` members in all, and never over twice that."""
    sizes = Counter(groups)
    candidates = list(sizes)
    random.Random(seed).shuffle(candidates)
    held, count = set(), 0
    for group in candidates[1:]:  # one always stays for training
        if count < wanted and count + sizes[group] <= 2 * wanted:
            held.add(group)
            count += sizes[group]
    return held
