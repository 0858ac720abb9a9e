"""The experiments of the paper on relevancy-scaled coattention, at a chosen budget.

python -m tools.papers.coattention --train train-v1.1.json --dev dev-v1.1.json --glove glove.txt

The same command resumes. Cells start from one baseline, where their weights allow it.
"""

import argparse
from pathlib import Path

import numpy as np
import tensorflow as tf

import zoo
from incqa_keras.evaluation.metric import f1, official_scores, words
from incqa_keras.layers.relevancy_scaling import cosines
from incqa_keras.options import ReadingSettings
from incqa_keras.reading import Reader
from tools.papers.study import Cell, Study, arguments_parser, panels
from tools.tables import markdown_table
from zoo.papers import RECIPES

BASELINE, READER = "coattention_baseline", "relevancy_coattention"
PAPER_SPANS = ReadingSettings(RECIPES["coattention_paper"][1]["max_span"], length_penalty=0)
LSTM = Cell("lstm", READER, {}, evaluations=3)
EXAMPLES = 5  # of each kind of mistake
NEAR = 0.5  # the cosine from which a word counts as a near-synonym


def decoded(study: Study, cell: Cell, decoding: str) -> list[str]:
    """The cell's answers by one of the paper's decoders, which hardly limit a span."""

    def read(reader: Reader) -> list[str]:
        model = zoo.build(cell.model, study.folder(cell), decoding=decoding)
        return study.read(Reader(model, reader.tokenizer, PAPER_SPANS))

    return list(study.remembered(cell, decoding, read))


def table_cells(arguments: argparse.Namespace) -> dict[str, Cell]:
    cells = {
        "Baseline, 200 units": Cell("baseline_200", BASELINE, {"units": 200}, warm=False),
        "Baseline, 100 units": Cell("baseline", BASELINE, {}),
        "LSTM decoder": LSTM,
        "LSTM decoder, another seed": Cell("lstm_seed_1", READER, {"seed": 1}),
        "LSTM decoder with Gaussian cross-entropy": Cell("gaussian", READER, {"gaussian_width": 1}),
    }
    for name, path in {"paper_recipe": arguments.glove, "wide": arguments.wide}.items():
        if path:
            own = {"recipe": "coattention_paper", "word_vectors": str(path)}
            cells[f"The paper's recipe on {path.name}"] = Cell(name, READER, own, warm=False)
    return cells


def compare(study: Study) -> None:
    rows = {name: decoded(study, c, "greedy") for name, c in table_cells(study.arguments).items()}
    rows["LSTM decoder with the paper's DP"] = decoded(study, LSTM, "probability_sum")
    rows["LSTM decoder with our default decoding"] = study.answers(LSTM)
    study.table(
        "The results table",
        ["Run", "Exact match", "F1"],
        [[name, *official_scores(study.dev, answers).values()] for name, answers in rows.items()],
    )


def logged(folder: Path, tag: str) -> np.ndarray:
    """The steps and values of a TensorBoard scalar. A resumed run's later entries count."""
    values = {
        event.step: float(tf.make_ndarray(value.tensor))
        for path in sorted((folder / "logs").iterdir())
        for event in tf.compat.v1.train.summary_iterator(str(path))
        for value in event.summary.value
        if value.tag == tag
    }
    return np.transpose(sorted(values.items()))


def plot_training(study: Study) -> None:
    figure, (left, right) = panels(2)
    before = 0
    for name, cell in {"Common baseline": study.common, "LSTM decoder": LSTM}.items():
        steps, losses = logged(study.folder(cell), "train/loss")
        parts = np.array_split(np.c_[before + steps, losses], min(50, len(steps)))
        (line,) = left.plot(*np.transpose([part.mean(0) for part in parts]), label=name)
        for tag, style in {"f1": "o-", "exact_match": "s:"}.items():
            at, scores = logged(study.folder(cell), f"held_out/{tag}")
            right.plot(before + at, scores, style, color=line.get_color())
        before += steps[-1]
    left.set(xlabel="Step", ylabel="Training loss")
    right.set(xlabel="Step", ylabel="Held-out F1, and exact match (dotted)")
    left.legend()
    study.figure("Training curves", "training", figure)


def plot_lengths(study: Study, answers: list[str]) -> None:
    def lengths(texts: list[str]) -> np.ndarray:
        return np.array([len(text.split()) for text in texts])

    dev = study.dev
    true, predicted = lengths([e.answers[0] for e in dev]), lengths(answers)
    figure, axes = panels()
    labels = [f"True, mean {true.mean():.1f}", f"Predicted, mean {predicted.mean():.1f}"]
    axes.hist(np.minimum([true, predicted], 15).T, np.arange(16) + 0.5, label=labels)
    axes.set(xlabel="Words in the answer, up to 15 or more", ylabel="Questions")
    axes.legend()
    study.figure("Predicted against true length", "answer_length", figure)

    overlaps = 100 * np.array([f1(text, e.answers) for text, e in zip(answers, dev, strict=True)])
    kinds = {
        "passage": lengths([e.context for e in dev]),
        "question": lengths([e.question for e in dev]),
        "answer": true,
    }
    figure, all_axes = panels(len(kinds))
    for axes, (kind, size) in zip(all_axes, kinds.items(), strict=True):
        bins = np.digitize(size, np.quantile(size, np.arange(1, 10) / 10))
        points = [(size[bins == b].mean(), overlaps[bins == b].mean()) for b in np.unique(bins)]
        axes.plot(*np.transpose(points), "o-")
        axes.set(xlabel=f"Words in the {kind}", ylabel="F1", ylim=(0, 100))
    study.figure("F1 by length", "f1_by_length", figure)


def list_mistakes(study: Study, answers: list[str]) -> None:
    reader = zoo.load(study.folder(LSTM))
    overlong, single = [], []
    for e, text in zip(study.dev, answers, strict=True):
        given, true = words(text), words(e.answers[0])
        if true and set(true) < set(given) and f1(text, e.answers) < 0.5:
            overlong.append((e.question, e.answers[0], text))
        elif len(given) == 1 and given[0].isalpha() and true and not f1(text, e.answers):
            single.append((e.question, e.answers[0], text))

    def vector(text: str) -> tf.Tensor:
        return tf.reduce_mean(reader.model.words(reader.tokenizer([text]).ids.to_tensor()), 1)

    near = [row for row in single if cosines(vector(row[1]), vector(row[2])) >= NEAR]
    kinds = {"Overlong": overlong, "Near-synonym": near}
    shares = [(kind, 100 * len(rows) / len(answers)) for kind, rows in kinds.items()]
    study.table("Mistakes", ["Kind", "Questions, %"], shares)
    examples = [
        (kind, *row)
        for kind, rows in kinds.items()
        for row in rows[:: max(1, len(rows) // EXAMPLES)][:EXAMPLES]
    ]
    # They quote the data, so they stay with the runs.
    table = markdown_table(["Kind", "Question", "True", "Predicted"], examples)
    (study.arguments.runs / "mistakes.md").write_text(table + "\n", encoding="utf-8")


def main() -> None:
    parser = arguments_parser(__doc__, "coattention")
    parser.add_argument("--wide", type=Path, help="200-wide GloVe, for one more row")
    common = Cell("common", BASELINE, {}, warm=False, evaluations=4)
    study = Study(parser.parse_args(), common)
    study.pack_if_asked(table_cells(study.arguments).values())
    compare(study)
    plot_training(study)
    answers = decoded(study, LSTM, "probability_sum")  # the paper's best run
    plot_lengths(study, answers)
    list_mistakes(study, answers)


if __name__ == "__main__":
    main()
