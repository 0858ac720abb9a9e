"""Our readers beside both peers, in one run, on the same questions and cores.

python -m tools.benchmarks.reading --data dev-v1.1.json --out docs/results
"""

import csv
import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

import zoo
from incqa_keras.data.examples import Example
from incqa_keras.reading import Reader
from tools.benchmarks.contest import CORES, Contestant, Result, parse, race, table, takes
from tools.benchmarks.peer import HUB_NAMES, Peer

BATCHED = ", `answer_many`"


def peer_contestant(peer: Peer) -> Contestant:
    return lambda part: (peer.answer(e.question, e.context) for e in part)


def our_contestants(reader: Reader) -> dict[str, Contestant]:
    def singly(part: Sequence[Example]) -> Iterable[str]:
        return (reader.answer(e.question, e.context, min_score=0).text for e in part)

    def batched(part: Sequence[Example]) -> Iterable[str]:
        return (
            a.text for a in reader.answer_many(((e.question, e.context) for e in part), min_score=0)
        )

    return {f"`{reader.model.name}`": singly, f"`{reader.model.name}`{BATCHED}": batched}


def plot(results: list[Result], path: Path) -> None:
    """F1 against time, one question at a time, with a panel for each task."""
    tasks = list(dict.fromkeys(result.task for result in results))
    figure = Figure(figsize=(4.2 * len(tasks), 3), layout="constrained")
    for axes, task in zip(figure.subplots(1, len(tasks), squeeze=False)[0], tasks, strict=True):
        for r in (r for r in results if r.task == task and not r.reader.endswith(BATCHED)):
            axes.plot(r.milliseconds, r.f1, "o", color="grey" if r.reader in HUB_NAMES else "C0")
            label = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center"}
            axes.annotate(r.reader.strip("`"), (r.milliseconds, r.f1), **label)
        axes.set(title=task, xscale="log", xlabel="ms a question", ylabel="F1")
        axes.margins(0.35, 0.2)
        low, high = axes.get_xlim()
        axes.set_xticks(
            [tick * 10**n for n in range(5) for tick in (1, 2, 5) if low < tick * 10**n < high]
        )
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    figure.savefig(path, dpi=110)


def main() -> None:
    arguments, tasks = parse(__doc__)
    peers = {name: peer_contestant(Peer(name, CORES)) for name in HUB_NAMES}
    readers = [zoo.load(model) for model in arguments.models]
    results: list[Result] = []
    for task, examples in tasks.items():
        contestants = dict(peers)
        for reader in (reader for reader in readers if takes(reader, task)):
            contestants |= our_contestants(reader)
        results += race(task, contestants, examples)

    print(f"On {CORES} cores:\n\n{table(results)}\n")
    for peer in (result for result in results if result.reader in HUB_NAMES):
        ours = [r.f1 for r in results if r.task == peer.task and r.reader not in HUB_NAMES]
        if peer.f1 > (best := max(ours, default=peer.f1)):
            print(f"{peer.task}: {peer.reader} is {peer.f1 - best:.1f} F1 ahead of our best.")
    for reader in readers:
        traces = [
            runner.loop.read.experimental_get_tracing_count()
            for runner in (reader.runner, reader.one_row_runner)
        ]
        print(f"{reader.model.name}: no graph was traced more than {max(traces)} time(s).")
    if arguments.out:
        arguments.out.mkdir(parents=True, exist_ok=True)
        with (arguments.out / "reading.csv").open("w", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(field.name for field in dataclasses.fields(Result))
            for row in map(dataclasses.astuple, results):
                writer.writerow(round(v, 2) if isinstance(v, float) else v for v in row)
        plot(results, arguments.out / "reading.png")


if __name__ == "__main__":
    main()
