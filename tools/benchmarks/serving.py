"""Exports under two concurrent callers, with XLA off, beside int8 DistilBERT under the same load.

python -m tools.benchmarks.serving --data dev-v1.1.json

Exports are asked over HTTP on loopback. The peer is called directly, one thread a caller.
"""

import contextlib
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import zoo
from incqa_keras.data.examples import Example
from incqa_keras.serving import Client
from tools.benchmarks.contest import CALLERS, CORES, concurrently, parse, race, table, takes
from tools.benchmarks.peer import DISTILBERT, Peer
from tools.serving import launch
from tools.tables import markdown_table

STREAMS, PIECE = 4, 100  # articles, and characters sent at a time


def forced(client: Client) -> Callable[[str, str], str]:
    return lambda question, context: client.answer(question, context, min_score=0).text


def time_streams(client: Client, articles: Sequence[Example]) -> tuple[object, ...]:
    """Streams that never stop, so that each runs its whole length."""
    never = {"min_score": -1, "stop_threshold": 1e9, "read_all": False}

    def stream(example: Example) -> np.ndarray:
        state, rows = "", []
        for begin in range(0, len(example.context), PIECE):
            text, began = example.context[begin : begin + PIECE], time.perf_counter()
            row = {"question": example.question, "text": text, "state": state, "final": False}
            state = client.predict("stream", [row], never)[0]["state"]
            rows.append((1000 * (time.perf_counter() - began), len(state)))
        return np.array(rows)

    list(client.answer_many([("Why?", "So.")], in_order=True, min_score=0))  # warms up
    with ThreadPoolExecutor(CALLERS) as pool:
        streams = list(pool.map(stream, articles))
    p50, p95 = np.percentile(np.concatenate(streams)[:, 0], [50, 95])
    early, late = (
        max(np.array_split(s, 4)[quarter][:, 1].max() for s in streams) for quarter in (0, 3)
    )
    return p50, p95, f"{early:,.0f}", f"{late:,.0f}"


def main() -> None:
    arguments, tasks = parse(__doc__)
    contestants = {DISTILBERT: concurrently(Peer(DISTILBERT, max(1, CORES // CALLERS)).answer)}
    clients = {}
    with contextlib.ExitStack() as stack:
        for reader in map(zoo.load, arguments.models):
            if not all(takes(reader, task) for task in tasks):
                print(f"{reader.model.name} takes no articles; time it with --articles 0.")
                continue
            version = zoo.export(reader, Path(stack.enter_context(tempfile.TemporaryDirectory())))
            url = stack.enter_context(
                (launch.real if launch.REAL_SERVER else launch.stand_in)(version)
            )
            clients[f"`{reader.model.name}`"] = Client(url, launch.NAME, timeout=300)
        contestants |= {name: concurrently(forced(client)) for name, client in clients.items()}
        print(f"On {CORES} cores, served by {launch.REAL_SERVER or 'the stand-in'}:\n")
        print(table(r for task, asked in tasks.items() for r in race(task, contestants, asked)))
        header = ["Reader", "p50 ms", "p95 ms", "Largest state, first quarter", "Last quarter"]
        texts = tasks.get("Articles", tasks["Paragraphs"])[:STREAMS]
        rows = [(name, *time_streams(client, texts)) for name, client in clients.items()]
        print("\n" + markdown_table(header, rows))


if __name__ == "__main__":
    main()
