"""The one loader of questions, from any file or data set that docs/data.md lists."""

import dataclasses
import itertools
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from incqa_keras.data import labels
from incqa_keras.data.examples import Example
from incqa_keras.data.formats import catalogue, nested, tables
from incqa_keras.data.formats.records import Label, Record
from incqa_keras.files import open_text

Data = str | os.PathLike[str] | Sequence[Example]

LISTED = 20  # rejected questions that a summary names
_TABLES = {".csv", ".tsv", ".tab"}

_log = logging.getLogger(__name__)


def load_examples(data: Data, split: str = "train") -> list[Example]:
    """The questions that can be trained on. The rest are logged, each with its cause.

    Args:
        data: A file, gzipped or not; a TFDS name such as `squad`; or examples to check.
        split: Which part of a TFDS set.
    """
    examples = list(read_examples(data, split))
    summary = Summary.of(examples)
    if not summary.usable:
        raise ValueError(f"No question can be used: {summary.listing()}.")
    _log.log(
        logging.WARNING if summary.rejected or summary.repaired else logging.INFO, "%s", summary
    )
    return [example for example in examples if not example.fault]


def read_examples(data: Data, split: str = "train", labelled: bool = True) -> Iterator[Example]:
    """Every question, lazily. One that cannot be used has a `fault`.

    A question without an id gets its number, and a repeated id gets `#2`, `#3` and so on.
    """
    copies: Counter[str] = Counter()
    passage = ""
    for number, record in enumerate(_records(data, split, labelled), 1):
        given = name = record.id or str(number)
        while name in copies:
            copies[given] += 1
            name = f"{given}#{copies[given]}"
        copies[name] = 1
        if record.context == passage:  # rows repeat their passage; one copy of it will do
            record = dataclasses.replace(record, context=passage)
        example = labels.to_example(record, name, labelled)
        passage = example.context
        if example.fault:
            example = dataclasses.replace(example, fault=f"{record.place}: {example.fault}")
        elif name != given:
            repair = "; ".join(filter(None, [example.repair, "duplicate id renamed"]))
            example = dataclasses.replace(example, repair=repair)
        yield example
    if not copies:
        raise ValueError(f"{data if _is_source(data) else 'The data'} holds no questions.")


@dataclasses.dataclass(frozen=True)
class Summary:
    """How many questions were kept as they were, and the cause for each other id."""

    kept: int
    unanswerable: int
    repaired: dict[str, str]
    rejected: dict[str, str]

    @classmethod
    def of(cls, examples: Iterable[Example]) -> "Summary":
        kept = unanswerable = 0
        repaired, rejected = {}, {}
        for example in examples:
            if example.fault:
                rejected[example.id] = example.fault
                continue
            unanswerable += not example.answers
            if example.repair:
                repaired[example.id] = example.repair
            else:
                kept += 1
        return cls(kept, unanswerable, repaired, rejected)

    @property
    def usable(self) -> int:
        return self.kept + len(self.repaired)

    def counts(self) -> str:
        return (
            f"Questions: {self.kept:,} kept, {len(self.repaired):,} repaired, "
            f"{len(self.rejected):,} rejected; {self.unanswerable:,} unanswerable."
        )

    def listing(self) -> str:
        named = [f"{name!r} ({cause})" for name, cause in list(self.rejected.items())[:LISTED]]
        return ", ".join(named) + " and more, which incqa check lists" * (
            len(self.rejected) > LISTED
        )

    def __str__(self) -> str:
        repairs = ", ".join(
            f"{what} ({n:,})" for what, n in Counter(self.repaired.values()).items()
        )
        details = {"Repaired": repairs, "Rejected": self.listing()}
        return " ".join([self.counts(), *(f"{k}: {v}." for k, v in details.items() if v)])


def _is_source(data: Data) -> bool:
    return isinstance(data, str | os.PathLike)


def _records(data: Data, split: str, labelled: bool) -> Iterator[Record]:
    if not isinstance(data, str | os.PathLike):
        for number, e in enumerate(data, 1):
            given = [Label(text, e.start if e.start >= 0 else None) for text in e.answers]
            known = given if e.labelled else None
            yield Record(f"example {number}", e.id, e.question, e.context, known, e.document)
        return
    path = Path(data)
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if path.as_posix() in catalogue.NAMES and not path.is_file():
        yield from catalogue.read_tfds(path.as_posix(), split)
    elif path.suffix.lower() in (".xlsx", ".xls", ".ods", ".zip", ".arrow"):
        raise ValueError(f"{path.suffix} files are not read. Save {path} as CSV, JSON or Parquet.")
    elif suffixes & {".parquet", ".pq"}:
        path.stat()  # names a missing file
        yield from tables.read_parquet(path)
    else:
        with open_text(path) as file:
            head = []
            for line in file:
                head.append(line)
                if line.strip():
                    break
            if not suffixes & _TABLES and "".join(head).lstrip().startswith(("{", "[")):
                yield from nested.read_json(head, file, path, skip_broken_lines=not labelled)
            else:
                yield from tables.read_csv(itertools.chain(head, file), path)
