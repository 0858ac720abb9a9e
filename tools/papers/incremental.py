"""The experiments of "Incremental Reading for Question Answering", at a chosen budget.

python -m tools.papers.incremental --train train-v1.1.json --dev dev-v1.1.json --glove glove.txt

The same command resumes. Cells start from one unsliced DocQA, where their weights allow it.
"""

import argparse
from collections.abc import Sequence

import numpy as np

from incqa_keras.data.examples import Example
from incqa_keras.models.losses import GATE
from tools.papers import traces
from tools.papers.study import Cell, Study, arguments_parser, panels
from tools.papers.traces import Trace, outcome
from zoo.papers import RECIPES

# With `question_relevancy` every slice would encode the question anew, even a slice of one token.
INPUTS = {"question_relevancy": False}
STEP_TRANSFER = "sliced_step_transfer"
COMMON = Cell("common", "docqa", INPUTS, warm=False)
WHOLE = {
    "DocQA": Cell("docqa", "docqa", INPUTS),
    "Unidirectional": Cell("unidirectional", "docqa_unidirectional", INPUTS, warm=False),
}
SLICED = {
    "sliced": "Sliced",
    STEP_TRANSFER: "Step transfer",
    "sliced_global_prediction": "Global prediction",
}
_RECIPE = RECIPES["incremental_paper"][1]
STOPS = {
    "Ours": {},
    "The paper's": {k: v for k, v in _RECIPE.items() if k.startswith("stop_") or k == "span_loss"},
}
F1_KEPT = 0.98  # on held-out articles, by a fitted threshold
PAST_ANSWER = np.arange(-32, 129, 8)  # edges of bins, in tokens


def sliced(model: str, size: int, suffix: str = "", **more: object) -> Cell:
    return Cell(f"{model}_{size}{suffix}", model, {**INPUTS, "slice_size": size, **more})


def stopping(size: int, stop: str) -> Cell:
    return sliced(STEP_TRANSFER, size, "_paper_stop" * bool(STOPS[stop]), **STOPS[stop])


def table_cells(arguments: argparse.Namespace) -> dict[str, Cell]:
    sizes, glove, cells = arguments.sizes, arguments.glove, dict(WHOLE)
    for model, name in SLICED.items():
        cells |= {f"{name}, {size}": sliced(model, size) for size in sizes}
    size = sizes[len(sizes) // 2]
    cells[f"Step transfer, {size}, another seed"] = sliced(STEP_TRANSFER, size, "_seed_1", seed=1)
    if glove:
        own = {"recipe": "incremental_paper", "word_vectors": str(glove), "slice_size": size}
        name = f"Step transfer, {size}, the paper's recipe on {glove.name}"
        cells[name] = Cell("paper_recipe", STEP_TRANSFER, own, warm=False)
    return cells


def compare_slice_sizes(study: Study, sizes: list[int]) -> None:
    figure, axes = panels()
    for model, name in SLICED.items():
        axes.plot(sizes, [study.scores(sliced(model, s))["f1"] for s in sizes], "o-", label=name)
    for (name, cell), style in zip(WHOLE.items(), ("--", ":"), strict=True):
        axes.axhline(study.scores(cell)["f1"], color="grey", linestyle=style, label=name)
    axes.set(xscale="log", xlabel="Slice size", ylabel="F1", xticks=sizes, xticklabels=sizes)
    axes.minorticks_off()
    axes.legend()
    study.figure("F1 against slice size", "slice_size", figure)
    cells = table_cells(study.arguments)
    study.table(
        "Reading everything",
        ["Model and slice size", "Exact match", "F1"],
        [[name, *study.scores(cell).values()] for name, cell in cells.items()],
    )


def traced(
    study: Study, size: int, stop: str, threshold: float | None = None
) -> tuple[list[Trace], list[int]]:
    """A cell's traces on dev and where it stops, by default as fitted on held-out articles."""

    def on(name: str, examples: Sequence[Example]) -> list[Trace]:
        rows = study.remembered(stopping(size, stop), name, lambda r: traces.trace(r, examples))
        return [Trace(*row) for row in rows]

    found, cumulative = on("traces", study.dev), STOPS[stop].get("stop_rule") == "cumulative"
    if threshold is None:
        threshold = traces.lowest_threshold(on("held_out", study.held_out), cumulative, F1_KEPT)
    return found, traces.learned(found, cumulative, threshold)


def stop_row(found: list[Trace], slices: list[int]) -> list[float]:
    (read, overlaps), (whole, full) = outcome(found, slices), outcome(found, traces.fixed(found))
    kept, saved = overlaps.sum() / full.sum(), 1 - read.sum() / whole.sum()
    return [100 * part for part in (overlaps.mean(), kept, saved, 1 - np.mean(read / whole))]


def compare_stops(study: Study, sizes: list[int]) -> None:
    rows: list[list[object]] = []
    for size in sizes:
        rows += [[size, stop, *stop_row(*traced(study, size, stop))] for stop in STOPS]
        unfitted = traced(study, size, "The paper's", GATE)
        rows.append([size, f"The paper's, at {GATE}", *stop_row(*unfitted)])
        found, ours = traced(study, size, "Ours")
        rows.append([size, "Oracle", *stop_row(found, traces.oracle(found))])
        budget = outcome(found, ours)[0].sum()
        count = min(
            range(1, max(traces.fixed(found)) + 1),
            key=lambda n: abs(outcome(found, traces.fixed(found, n))[0].sum() - budget),
        )
        rows.append([size, f"Always after {count}", *stop_row(found, traces.fixed(found, count))])
    saved = ["Tokens saved, pooled, %", "Tokens saved, mean, %"]
    study.table("Early stopping", ["Slice size", "Stop", "F1", "F1 kept, %", *saved], rows)


def plot_stops(study: Study, size: int) -> None:
    found, ours = traced(study, size, "Ours")
    ways = {"Oracle": traces.oracle(found), "Learned": ours, "Everything": traces.fixed(found)}
    figure, axes = panels()
    edges = np.arange(max(ways["Everything"]) + 1) + 0.5
    axes.hist([*ways.values()], edges, density=True, label=[*ways])
    axes.set(xlabel=f"Slices of {size} read", ylabel="Share of questions")
    axes.legend()
    study.figure("Stopping points", "stopping_points", figure)

    read, whole = outcome(found, ours)[0], outcome(found, ways["Everything"])[0]
    figure, axes = panels()
    cells = axes.hexbin(whole, read / whole, gridsize=45, bins="log", mincnt=1)
    figure.colorbar(cells, label="Questions")
    axes.set(xlabel="Tokens in the passage", ylabel=f"Share read, in slices of {size}")
    study.figure("Share read against length", "share_read", figure)


def plot_reading_on(study: Study, size: int) -> None:
    found, _ = traced(study, size, "Ours")
    past = np.concatenate([np.subtract(t.read, t.answer_end) for t in found])
    overlaps = np.concatenate([t.overlaps for t in found])
    counts, totals = (np.histogram(past, PAST_ANSWER, weights=w)[0] for w in (None, overlaps))
    middles = (PAST_ANSWER[:-1] + PAST_ANSWER[1:]) / 2
    figure, axes = panels()
    axes.plot(middles[counts > 0], 100 * totals[counts > 0] / counts[counts > 0], "o-")
    axes.set(xlabel=f"Tokens read past the answer, in slices of {size}", ylabel="F1")
    study.figure("F1 against tokens read past the answer", "past_the_answer", figure)


def main() -> None:
    parser = arguments_parser(__doc__, "incremental")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 8, 32, 128])
    parser.add_argument("--stop-sizes", type=int, nargs="+", default=[32, 64, 128])
    parser.add_argument("--units", type=int, default=100, help="of each GRU direction")
    arguments = parser.parse_args()
    study = Study(arguments, COMMON, units=arguments.units)
    stops = [stopping(size, stop) for size in arguments.stop_sizes for stop in STOPS]
    study.pack_if_asked([*table_cells(arguments).values(), *stops])
    compare_slice_sizes(study, arguments.sizes)
    compare_stops(study, arguments.stop_sizes)
    plot_stops(study, max(arguments.stop_sizes))
    plot_reading_on(study, min(arguments.stop_sizes))


if __name__ == "__main__":
    main()
