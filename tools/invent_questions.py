"""Add model-written, model-labelled questions to training data and to its teacher's file.

python -m tools.invent_questions train-v1.1.json runs/teacher.safetensors runs/invented
"""

import argparse
import dataclasses
import itertools
import json
import os
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ctranslate2
import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from tqdm import tqdm

from incqa_keras.data.examples import Example, split_by_document
from incqa_keras.data.loading import load_examples
from incqa_keras.data.teacher import write_teacher
from incqa_keras.weights import Arrays, read_arrays, write_arrays
from tools.ask_teacher import candidates, sentence_limits
from tools.benchmarks.peer import TINYROBERTA, Peer

WRITER = "google/flan-t5-small"
PROMPT = "Generate a question about the following: {}"
DRAWS = 3  # questions a sentence; they share the cost of encoding it
COMMON_TOKENS = 1000  # of the real questions; any other must stand in a sentence
SENTENCE = range(60, 320)  # characters
LEAST_LOGITS = 3.0  # the teacher's start plus end; under it, the sentence seldom has an answer
LONGEST_ANSWER = 100  # characters
CHUNK = 512  # sentences

Sentence = tuple[Example, int, int]  # a question on its passage, and its limits there
Taught = tuple[Example, np.ndarray, np.ndarray]


def sentences(examples: Sequence[Example]) -> list[Sentence]:
    """The passages' sentences at random, but those that hold no answer yet come first."""
    asked = defaultdict(list)
    for example in examples:
        asked[example.context].append(example)
    found = []
    for passage, own in asked.items():
        for begin, end in itertools.pairwise(sentence_limits(passage).tolist()):
            if end - begin in SENTENCE:
                found.append((any(begin <= e.start < end for e in own), (own[0], begin, end)))
    random.Random(0).shuffle(found)
    return [sentence for _, sentence in sorted(found, key=lambda pair: pair[0])]


class Writer:
    """Samples questions on sentences, from `WRITER` in int8."""

    def __init__(self, folder: Path, real: Sequence[Example]) -> None:
        self.tokenizer = Tokenizer.from_file(hf_hub_download(WRITER, "tokenizer.json"))
        if not folder.exists():
            ctranslate2.converters.TransformersConverter(WRITER).convert(
                str(folder), quantization="int8"
            )
        encoded = self.tokenizer.encode_batch([example.question for example in real])
        common = Counter(t for question in encoded for t in question.tokens)
        lines = ["\t" + " ".join(token for token, _ in common.most_common(COMMON_TOKENS))]
        lines += [f"{token}\t{token}" for token in self.tokenizer.get_vocab()]
        (folder / "vmap.txt").write_text("\n".join(lines), encoding="utf-8")
        self.model = ctranslate2.Translator(
            str(folder), inter_threads=os.cpu_count(), intra_threads=1
        )

    def ask(self, texts: Sequence[str]) -> list[set[str]]:
        results = self.model.translate_batch(
            [self.tokenizer.encode(PROMPT.format(text.strip())).tokens for text in texts],
            max_batch_size=32,
            beam_size=1,
            num_hypotheses=DRAWS,
            sampling_topk=10,
            sampling_temperature=0.8,
            max_decoding_length=24,
            use_vmap=True,
        )
        drawn = (map(self.tokenizer.decoder.decode, result.hypotheses) for result in results)
        return [{text.strip() for text in own if text.endswith("?")} for own in drawn]


def invent(writer: Writer, peer: Peer, chunk: Sequence[Sentence]) -> Iterator[Taught]:
    """The writer's questions that the teacher can answer, without repeating their words."""
    written = writer.ask([source.context[begin:end] for source, begin, end in chunk])
    for (source, begin, end), questions in zip(chunk, written, strict=True):
        for number, question in enumerate(sorted(questions)):
            name = f"{source.id}-{begin}-{number}"
            example = dataclasses.replace(source, id=name, question=question)
            places, logits = candidates(peer, example, begin, end)
            first, last = places[:, 0].tolist()
            answer = source.context[first : last + 1]
            sure = logits[:, 0].sum() >= LEAST_LOGITS
            if sure and len(answer) <= LONGEST_ANSWER and answer.lower() not in question.lower():
                yield dataclasses.replace(example, answers=(answer,), start=first), places, logits


def store(out: Path, real: Sequence[Example], teacher: Arrays, invented: Sequence[Taught]) -> None:
    """Write `questions.jsonl` and `teacher.safetensors`, each with the real questions first."""
    examples, places, logits = zip(*invented, strict=True)
    path = out / "teacher.safetensors"
    write_teacher(path, examples, np.array(places), np.array(logits))
    new = read_arrays(path)
    write_arrays(path, {name: np.concatenate([teacher[name], new[name]]) for name in teacher})
    with (out / "questions.jsonl").open("w", encoding="utf-8") as file:
        for e in (*real, *examples):
            answers = {"text": e.answers[:1], "answer_start": [e.start][: len(e.answers)]}
            row = {"id": e.id, "title": e.document, "question": e.question, "context": e.context}
            print(json.dumps({**row, "answers": answers}), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the training data")
    parser.add_argument("teacher", type=Path, help="what tools.ask_teacher stored for it")
    parser.add_argument("out", type=Path, help="a folder")
    parser.add_argument("--sentences", type=int, help="how many to ask about; by default, all")
    parser.add_argument("--held-out", type=float, default=0.03, help="this share is left alone")
    arguments = parser.parse_args()
    real, teacher = load_examples(arguments.data), read_arrays(arguments.teacher)
    training, _ = split_by_document(real, arguments.held_out)
    arguments.out.mkdir(parents=True, exist_ok=True)
    writer, peer = Writer(arguments.out / "writer", training), Peer(TINYROBERTA, threads=1)
    chosen = sentences(training)[: arguments.sentences]
    chunks = [chosen[first : first + CHUNK] for first in range(0, len(chosen), CHUNK)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = pool.map(lambda chunk: list(invent(writer, peer, chunk)), chunks)
        invented = list(itertools.chain.from_iterable(tqdm(found, total=len(chunks))))
    store(arguments.out, real, teacher, invented)
    share = arguments.held_out * len(real) / (len(real) + len(invented))
    print(f"Added {len(invented):,} questions. held_out={share:.5f} holds out the same articles.")


if __name__ == "__main__":
    main()
