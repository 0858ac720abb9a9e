"""How the demo shows a reading so far, as HTML. All of the user's text is escaped."""

import html
import itertools
from collections.abc import Sequence

from incqa_keras import Answer

Steps = Sequence[tuple[int, Answer]]  # what `Reader.trace` has yielded

STYLE = """
.page { white-space: pre-wrap; overflow-wrap: anywhere; line-height: 1.7; max-height: 26em;
        overflow-y: auto }
.read { background: #3b82f633 }
.skipped { background: #9ca3af33; opacity: 0.75 }
.unread { opacity: 0.45 }
.page mark, .key mark { background: #fde047; color: black; font-weight: 600 }
.key > * { padding: 0.1em 0.5em; margin-right: 0.5em }
"""
KEY = (
    '<p class="key"><span class="read">read</span><span class="skipped">skipped</span>'
    '<span class="unread">not reached</span><mark>best answer</mark></p>'
)
_STATES = {
    "reading": "Reading",
    "confident": "Stopped: confident",
    "rest_irrelevant": "Reached the end, skipping what was irrelevant",
    "end_of_text": "Reached the end",
}


def verdict(text: str, steps: Steps) -> str:
    best = steps[-1][1]
    found = html.escape(best.text) or "No answer" + " yet" * (best.stop_reason == "reading")
    share = best.characters_read / max(len(text), 1)
    return (
        f'<h2 id="answer">{found}</h2><p id="state">{_STATES[best.stop_reason]}. '
        f"Score {best.score:.2f}; {share:.0%} of the text went through the network.</p>"
    )


def page(text: str, steps: Steps) -> str:
    """The text, shaded by what became of each slice, with the best answer marked."""
    best, parts, begin = steps[-1][1], [], 0
    for end, kind in [*_shades(steps), (len(text), "unread")]:
        start, stop = (min(max(edge, begin), end) for edge in (best.start, best.end))
        before, inside, after = (
            html.escape(text[a:b]) for a, b in itertools.pairwise((begin, start, stop, end))
        )
        marked = f"<mark>{inside}</mark>" * bool(inside)
        parts.append(f'<span class="{kind}">{before}{marked}{after}</span>')
        begin = end
    return f'{KEY}<div class="page">{"".join(parts)}</div>'


def plot(text: str, steps: Steps) -> str:
    """The best answer's score against the place in the text."""
    points, level = ["40,110"], 110.0
    for end, answer in steps:
        x, before, level = 40 + 550 * end / max(len(text), 1), level, 110 - 100 * answer.score
        points += [f"{x:.1f},{before:.1f}", f"{x:.1f},{level:.1f}"]
    return (
        '<svg viewBox="0 0 600 130" role="img" aria-label="Confidence against text passed" '
        'font-size="11" fill="currentColor">'
        '<path d="M40 10V110H590" fill="none" stroke="currentColor" opacity="0.4"/>'
        '<text x="26" y="14">1</text><text x="26" y="113">0</text>'
        '<text transform="translate(14 90) rotate(-90)">confidence</text>'
        f'<text x="590" y="125" text-anchor="end">{len(text):,} characters</text>'
        f'<polyline points="{" ".join(points)}" fill="none" stroke="#3b82f6" stroke-width="2"/>'
        "</svg>"
    )


def _shades(steps: Steps) -> list[tuple[int, str]]:
    read = itertools.pairwise([0, *(answer.characters_read for _, answer in steps)])
    return [
        (end, "read" if after > before else "skipped")
        for (end, _), (before, after) in zip(steps, read, strict=True)
    ]
