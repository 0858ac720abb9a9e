"""Store where int8 tinyroberta puts each training answer, for the `teacher` setting.

python -m tools.ask_teacher train-v1.1.json runs/teacher.safetensors
"""

import argparse
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from incqa_keras.data.examples import Example
from incqa_keras.data.loading import load_examples
from incqa_keras.data.teacher import write_teacher
from tools.benchmarks.peer import TINYROBERTA, Peer

CANDIDATES = 16  # for the start, and for the end
EXCERPT = 380  # characters, about a slice; whole paragraphs would take twice as long


def sentence_limits(text: str) -> np.ndarray:
    breaks = (found.end() for found in re.finditer(r"[a-z\d)]{2}[.!?]\S? +", text))
    return np.array([0, *breaks, len(text)])


def excerpt(example: Example) -> tuple[int, int]:
    """The limits of the answer's sentence, with as many neighbours as fit into `EXCERPT`."""
    limits = sentence_limits(example.context)
    before = limits[limits <= example.start]
    after = limits[limits >= example.start + len(example.answers[0])]
    begin = before[before >= after[0] - EXCERPT].min(initial=before[-1])
    return int(begin), int(after[after <= begin + EXCERPT].max(initial=after[0]))


def candidates(peer: Peer, example: Example, begin: int, end: int) -> tuple[np.ndarray, np.ndarray]:
    """The places and logits in that part of the passage, best first, for `write_teacher`."""
    windows = zip(*peer.windows(example.question.strip(), example.context[begin:end]), strict=True)
    offsets, scores = (np.concatenate(part) for part in windows)
    places, logits = np.zeros((2, CANDIDATES), int), np.full((2, CANDIDATES), -np.inf)
    for side in (0, 1):
        order = np.argsort(-scores[:, side])
        _, firsts = np.unique(offsets[order, side], return_index=True)  # windows overlap
        best = order[np.sort(firsts)[:CANDIDATES]]
        places[side, : len(best)] = begin + offsets[best, side] - side
        logits[side, : len(best)] = scores[best, side]
    return places, logits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the training data")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    examples = [example for example in load_examples(arguments.data) if example.answers]
    peer = Peer(TINYROBERTA, threads=1)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = pool.map(lambda example: candidates(peer, example, *excerpt(example)), examples)
        places, logits = zip(*tqdm(found, total=len(examples)), strict=True)
    write_teacher(arguments.out, examples, np.array(places), np.array(logits))


if __name__ == "__main__":
    main()
