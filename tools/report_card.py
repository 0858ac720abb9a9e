"""A reader's figures away from its training task: long text, no answer, other domains.

python -m tools.report_card sliced_step_transfer --dev dev-v1.1.json --other dev-v2.0.json ...
"""

import argparse
import dataclasses
import itertools
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import zoo
from incqa_keras.data.articles import as_articles
from incqa_keras.data.examples import Example, sample
from incqa_keras.data.loading import load_examples
from incqa_keras.evaluation.metric import f1
from incqa_keras.evaluation.scoring import answer_examples, evaluate
from incqa_keras.reading import Reader
from tools.tables import markdown_row, markdown_table

WORDS_BEFORE, WORDS_UNRELATED = 5_000, 100_000


def unrelated(examples: Sequence[Example], to: Example, words: int) -> str:
    """That many words of other documents, starting with the one after `to`'s."""
    first = max(i for i, e in enumerate(examples) if e.document == to.document) + 1
    rotated = [*examples[first:], *examples[:first]]
    text = "\n\n".join(dict.fromkeys(e.context for e in rotated if e.document != to.document))
    return " ".join(text.split(" ")[:words])


def wrapped(e: Example) -> Example:
    """As an e-mail would have it, at 72 columns."""
    paragraphs = (textwrap.fill(p, 72, break_on_hyphens=False) for p in e.context.split("\n\n"))
    return dataclasses.replace(e, context="\n\n".join(paragraphs))


def as_markdown(e: Example) -> Example:
    """With headings, and with every fourth name bold and every fourth a link."""
    forms = itertools.cycle(["{0}", "**{0}**", "{0}", "[{0}](notes/{1}.md)"])
    names = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*\b")
    text = names.sub(lambda m: next(forms).format(m[0], m[0].replace(" ", "-")), e.context)
    text = "\n\n".join(f"## Part {n}\n\n{p}" for n, p in enumerate(text.split("\n\n"), 1))
    # An answer with a link inside it is as right as the plain one.
    patterns = (r"(?:\]\(notes/[^)]*\)|[*\[])*".join(map(re.escape, a)) for a in set(e.answers))
    marked = {found for pattern in patterns for found in re.findall(pattern, text)}
    return dataclasses.replace(e, context=text, answers=(*e.answers, *marked))


def print_row(reader: Reader, name: str, examples: Sequence[Example], **options: Any) -> None:
    s = evaluate(reader, examples, **options)
    error = f"{s['calibration_error']:.3f}" if "calibration_error" in s else ""
    cells = s["exact_match"], s["f1"], f"{s['tokens_read']:.0f}%", f"{s['abstained']:.1f}%", error
    print(markdown_row(name, f"{len(examples):,}", *cells), flush=True)


def print_stops(reader: Reader, dev: Sequence[Example], count: int) -> None:
    asked = sample(dev, count)
    late = [  # `start` marks where the unrelated words end
        dataclasses.replace(e, context="\n\n".join([before, e.context, before]), start=len(before))
        for e in asked
        for before in [unrelated(dev, e, WORDS_BEFORE)]
    ]
    answers = list(answer_examples(reader, late, in_order=True))
    stopped = [(a, e) for a, e in zip(answers, late, strict=True) if a.stop_reason == "confident"]
    right = sum(f1(answer.text, example.answers) >= 0.5 for answer, example in stopped)
    early = sum(answer.end <= example.start for answer, example in stopped)
    print(
        f"\nOf {count} streams with the answer after {WORDS_BEFORE:,} unrelated words, "
        f"{len(stopped)} stopped: {right} on a right answer and {early} in the unrelated words."
    )
    void = [dataclasses.replace(e, context=unrelated(dev, e, WORDS_UNRELATED)) for e in asked]
    for in_order in (False, True) if reader.model.independent_slices else (True,):
        false = sum(
            a.stop_reason == "confident" for a in answer_examples(reader, void, in_order=in_order)
        )
        order = "in order" if in_order else "best first"
        print(
            f"In {WORDS_UNRELATED:,} unrelated words, {order}, {false} of {count} stopped.",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a zoo name or run folder")
    parser.add_argument("--dev", type=Path, required=True, help="SQuAD v1.1 dev")
    parser.add_argument("--other", type=Path, nargs="*", default=[], help="more labelled files")
    parser.add_argument("--paragraphs", type=int, default=2000, help="questions of each file")
    parser.add_argument("--articles", type=int, default=1000, help="questions")
    parser.add_argument("--read-all", type=int, default=200, help="of those, also read whole")
    parser.add_argument("--unrelated", type=int, default=100, help="questions")
    arguments = parser.parse_args()
    reader, dev = zoo.load(arguments.model), load_examples(arguments.dev)
    own = reader.settings.min_score

    columns = ["Questions", "Exact match", "F1", "Read", "Abstained", "Calibration error"]
    print(markdown_table(["Data and reading", *columns]))
    for path in arguments.other:
        print_row(reader, path.name, sample(load_examples(path), arguments.paragraphs))
    if articles := sample(as_articles(dev), arguments.articles):
        print_row(reader, "Articles", articles)
        print_row(reader, "Articles, free to abstain", articles, min_score=own)
        without = sample(as_articles(dev, keep_answer=False), arguments.articles)
        print_row(reader, "Articles without the answer's paragraph", without)
    if few := articles[: arguments.read_all]:
        print_row(reader, "Articles", few)
        print_row(reader, "Articles, everything", few, read_all=True)
        if reader.model.independent_slices:
            print_row(reader, "Articles, as streams", few, in_order=True)
        for name, form in {"hard-wrapped": wrapped, "as Markdown": as_markdown}.items():
            print_row(reader, f"Articles, {name}", list(map(form, few)))
    if arguments.unrelated:
        print_stops(reader, dev, arguments.unrelated)


if __name__ == "__main__":
    main()
