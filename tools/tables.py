"""Markdown tables, whole or a line at a time."""

from collections.abc import Iterable, Sequence


def markdown_row(*cells: object) -> str:
    """A float gets one decimal."""
    shown = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    return "| " + " | ".join(" ".join(text.replace("|", r"\|").split()) for text in shown) + " |"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]] = ()) -> str:
    rule = "|---" * len(header) + "|"
    return "\n".join([markdown_row(*header), rule, *(markdown_row(*row) for row in rows)])
