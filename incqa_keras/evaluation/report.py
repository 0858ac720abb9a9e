"""One self-contained HTML page on how well some answers did, and where they failed."""

import html
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from incqa_keras.answer import Answer
from incqa_keras.data.examples import Example
from incqa_keras.evaluation.calibration import RIGHT
from incqa_keras.evaluation.metric import f1, official_scores
from incqa_keras.files import replacing

PAGE = "index.html"
WORST, MARGIN = 25, 200  # errors shown, and characters on each side of a span

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Evaluation</title>
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
figure { display: inline-block; margin: 0 1rem 1rem 0; vertical-align: top; max-width: 29rem }
svg { max-width: 100%; height: auto } li { margin-bottom: 1rem; overflow-wrap: anywhere }
.expected { background: #c8ecc8 } .given { background: #f8d0cc } li div { color: #444 }
</style>"""


def write_report(
    folder: Path,
    title: str,
    examples: Sequence[Example],
    answers: Sequence[Answer],
    trade_off: Mapping[str, Sequence[Answer]] | None = None,
) -> Path:
    """Write the page into `folder` and return its path.

    Args:
        answers: One for each example. Plots of scores are left out if they have none.
        trade_off: The answers at other settings, by name, for F1 against text read.
    """
    overlaps = _overlaps(examples, answers)
    scores = official_scores(examples, [None if a.error else a.text for a in answers])
    figures = [_reading(examples, trade_off)] if trade_off else []
    if any(answer.score for answer in answers):
        figures.append(_precision(examples, answers))
    placed = [(e, o) for e, o in zip(examples, overlaps, strict=True) if e.start >= 0]
    fifths = [(5 * e.start // len(e.context), overlap) for e, overlap in placed]
    names = [f"{20 * i}\u2013{20 * i + 20}%" for i in range(5)]
    figures.append(_bars("F1 by answer position", "Where in the text it starts", names, fifths))
    sizes = [(int(np.digitize(len(e.answers[0].split()), [2, 3, 6, 11])), o) for e, o in placed]
    names = ["1", "2", "3\u20135", "6\u201310", "more"]
    figures.append(_bars("F1 by answer length", "Words", names, sizes))

    wrong = [row for row, overlap in enumerate(overlaps) if overlap < RIGHT]
    wrong.sort(key=lambda row: (overlaps[row], -answers[row].score))
    page = [
        f"{_HEAD}<h1>{html.escape(title)}</h1><p>{len(examples):,} questions. "
        f"Exact match {scores['exact_match']:.1f}, F1 {scores['f1']:.1f}.</p>",
        *figures,
        f"<h2>Worst errors</h2><p>{len(wrong):,} answers have an F1 under {RIGHT}. "
        "The most confident misses come first.</p><ol>",
        *(_error(examples[row], answers[row]) for row in wrong[:WORST]),
        "</ol></html>\n",
    ]
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / PAGE) as path:
        path.write_text("\n".join(page), encoding="utf-8", errors="replace")
    return folder / PAGE


def _overlaps(examples: Sequence[Example], answers: Sequence[Answer]) -> np.ndarray:
    pairs = zip(examples, answers, strict=True)
    return np.array([f1(a.text, e.answers) if e.answers else not a.text for e, a in pairs], float)


def _reading(examples: Sequence[Example], trade_off: Mapping[str, Sequence[Answer]]) -> str:
    axes, total = _axes("Share of text read (%)", "F1"), sum(len(e.context) for e in examples)
    points: dict[tuple[float, float], str] = {}
    for name, answers in trade_off.items():
        read = 100 * sum(answer.characters_read for answer in answers) / max(total, 1)
        points.setdefault((read, 100 * _overlaps(examples, answers).mean()), name)
    axes.plot(*zip(*points, strict=True), "o-")
    for point, name in points.items():
        axes.annotate(name, point, xytext=(4, -11), textcoords="offset points", size=8)
    axes.margins(0.12)
    return _figure(
        axes, "F1 against share of text read", "Answers are forced. Labels are stop thresholds."
    )


def _precision(examples: Sequence[Example], answers: Sequence[Answer]) -> str:
    given = sorted(
        (p for p in zip(examples, answers, strict=True) if p[1].text), key=lambda p: -p[1].score
    )
    right = np.array([f1(answer.text, example.answers) >= RIGHT for example, answer in given])
    count = np.arange(1, len(given) + 1)
    axes = _axes("Questions answered (%)", "Answers right (%)")
    axes.plot(100 * count / len(examples), 100 * right.cumsum() / count)
    axes.set(xlim=(0, 100), ylim=(0, 102))
    return _figure(axes, "Precision against coverage", "The highest scores are answered first.")


def _bars(title: str, label: str, names: list[str], rows: list[tuple[int, float]]) -> str:
    groups = [[overlap for group, overlap in rows if group == i] for i in range(len(names))]
    axes = _axes(label, "F1")
    bars = axes.bar(names, [100 * np.mean(group) if group else 0 for group in groups])
    axes.bar_label(bars, [f"{len(group):,}" for group in groups], size=8)
    axes.set_ylim(0, 108)
    return _figure(axes, title, "Each bar is labelled with its number of questions.")


def _axes(x: str, y: str) -> Any:
    return Figure(figsize=(4.6, 3), layout="constrained").add_subplot(xlabel=x, ylabel=y)


def _figure(axes: Any, title: str, note: str) -> str:
    svg = io.StringIO()
    axes.figure.savefig(
        svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    drawing = svg.getvalue()[svg.getvalue().index("<svg") :]
    return f"<figure><h2>{title}</h2>{drawing}<figcaption>{note}</figcaption></figure>"


def _error(example: Example, answer: Answer) -> str:
    def excerpt(kind: str, start: int, text: str) -> str:
        before = after = ""
        start = example.context.find(text) if start < 0 else start
        if text and start >= 0 and example.context.startswith(text, start):
            before = example.context[max(0, start - MARGIN) : start]
            after = example.context[start + len(text) :][:MARGIN]
        before, text, after = map(html.escape, (before, text or "no answer", after))
        return f'<div>{kind.title()}: {before}<mark class="{kind}">{text}</mark>{after}</div>'

    note = answer.error or (f"score {answer.score:.2f}" if answer.score else "")
    return (
        f"<li><b>{html.escape(example.question)}</b> {html.escape(f'({example.id}) {note}')}"
        f"{excerpt('expected', example.start, ''.join(example.answers[:1]))}"
        f"{excerpt('given', answer.start, answer.text)}</li>"
    )
