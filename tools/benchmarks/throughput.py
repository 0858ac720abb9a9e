"""`answer_many` and `incqa predict` on paragraphs, beside int8 DistilBERT at several batch sizes.

python -m tools.benchmarks.throughput --data dev-v1.1.json

`predict` runs once, in a new process, on the whole file.
"""

import tempfile
from pathlib import Path

import zoo
from tools.benchmarks.contest import CALLERS, CORES, Contestant, concurrently, parse, race, table
from tools.benchmarks.interfaces import milliseconds, python
from tools.benchmarks.peer import DISTILBERT, Peer
from tools.benchmarks.reading import BATCHED, our_contestants

BATCHES = (1, 4, 16)


def batched(peer: Peer, size: int) -> Contestant:
    return lambda part: peer.answer_paragraphs([(e.question, e.context) for e in part], size)


def main() -> None:
    arguments, tasks = parse(__doc__)
    padded = Peer(DISTILBERT, CORES, padded=True)
    peers = {f"{DISTILBERT}, batches of {size}": batched(padded, size) for size in BATCHES}
    peers[DISTILBERT] = concurrently(Peer(DISTILBERT, max(1, CORES // CALLERS)).answer)
    ours = {
        name: contestant
        for model in arguments.models
        for name, contestant in our_contestants(zoo.load(model)).items()
        if name.endswith(BATCHED)
    }
    results = race("Paragraphs", peers | ours, tasks["Paragraphs"])
    print(f"On {CORES} cores; {DISTILBERT} alone means {CALLERS} callers:\n\n{table(results)}\n")
    best = min(result.milliseconds for result in results if result.reader in peers)
    with tempfile.TemporaryDirectory() as folder:
        for model in arguments.models:
            out = Path(arguments.out or folder, f"{Path(model).name}.jsonl")
            command = ("predict", str(arguments.data), "--out", str(out), "--min-score", "0")
            spent = milliseconds(python, "-m", "zoo.cli", *command, "--model", model)
            each = spent / len(out.read_bytes().splitlines())
            print(f"predict with {model}: {each:.1f} ms a question, {best / each:.1f}x the best.")


if __name__ == "__main__":
    main()
