"""`answer_many` and `incqa predict` on paragraphs, beside int8 DistilBERT at several batch sizes.

python -m tools.benchmarks.throughput --data dev-v1.1.json

`predict` runs once, in a new process, on the whole file. It is paused for the best peer's turns.
"""

import contextlib
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import zoo
from incqa_keras.data.examples import sample
from incqa_keras.data.loading import load_examples
from tools.benchmarks.contest import CALLERS, CORES, Contestant, concurrently, parse, race, table
from tools.benchmarks.peer import DISTILBERT, Peer
from tools.benchmarks.reading import BATCHED, our_contestants

BATCHES = (1, 4, 16)
TURN = 20  # seconds of `predict`
PEER_TURN = 64  # questions


def batched(peer: Peer, size: int) -> Contestant:
    return lambda part: peer.answer_paragraphs([(e.question, e.context) for e in part], size)


def seconds_between_turns(command: Sequence[str], turn: Callable[[], None]) -> float:
    """How long a command runs, when it is paused for a `turn` now and then, and ends with one."""
    spent = 0.0
    with subprocess.Popen(command) as process:
        try:
            while process.returncode is None:
                began = time.perf_counter()
                process.send_signal(signal.SIGCONT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(TURN)
                process.send_signal(signal.SIGSTOP)
                spent += time.perf_counter() - began
                turn()
        finally:
            process.kill()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return spent


def print_predict(model: str, data: Path, out: Path, peer: Contestant) -> None:
    examples, turns = load_examples(data), list[float]()

    def turn() -> None:
        part = sample(examples, PEER_TURN * (len(turns) + 1))[-PEER_TURN:]
        began = time.perf_counter()
        list(peer(part))
        turns.append((time.perf_counter() - began) / len(part))

    options = ("--out", str(out), "--min-score", "0", "--model", model)
    command = (sys.executable, "-m", "zoo.cli", "predict", str(data), *options)
    ours, theirs = seconds_between_turns(command, turn) / len(examples), sum(turns) / len(turns)
    print(
        f"predict with {model}: {1000 * ours:.1f} ms a question, {theirs / ours:.2f}x the best "
        f"peer's {1000 * theirs:.1f} ms over {len(turns)} turns."
    )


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
    _, best = min((r.milliseconds, r.reader) for r in results if r.reader in peers)
    with tempfile.TemporaryDirectory() as folder:
        for model in arguments.models:
            out = Path(arguments.out or folder, f"{Path(model).name}.jsonl")
            print_predict(model, arguments.data, out, peers[best])


if __name__ == "__main__":
    main()
