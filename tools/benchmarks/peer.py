"""The peers to beat: transformers fine-tuned on SQuAD, in int8 on ONNX Runtime.

The graph is written directly in ONNX Runtime's fused transformer ops, which is what its
optimiser makes of an export, and needs no PyTorch. The benchmark prints each peer's F1, so
a fault here would show.
"""

import math
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic
from tokenizers import Encoding, Tokenizer

from incqa_keras import backbone
from incqa_keras.run_folder import WORD_TABLE
from incqa_keras.weights import Arrays

DISTILBERT, TINYROBERTA = "int8 DistilBERT", "int8 tinyroberta"
HUB_NAMES = {
    DISTILBERT: "distilbert/distilbert-base-cased-distilled-squad",
    TINYROBERTA: "deepset/tinyroberta-squad2",
}
LAYERS, HEADS = 6, 12
WINDOW, OVERLAP, MAX_SPAN = 384, 128, 30
PARAGRAPHS = 5  # of a longer text, chosen by BM25


class Peer:
    """Answers one question at a time, without padding, in overlapping windows.

    A `padded` one answers in batches instead.
    """

    def __init__(self, name: str, threads: int, padded: bool = False) -> None:
        source, distilled = HUB_NAMES[name], name == DISTILBERT
        self.tokenizer = Tokenizer.from_file(hf_hub_download(source, "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(WINDOW, stride=OVERLAP, strategy="only_second")
        weights = backbone.renamed(backbone.read_weights(source), LAYERS, distilled)
        # Each has one segment, and RoBERTa counts positions from 2.
        positions = weights["embedding/positions"][0 if distilled else 2 :]
        weights["embedding/positions"] = positions + weights["embedding/segments"][0]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "int8.onnx")
            quantize_dynamic(
                _graph(weights, 1e-12 if distilled else 1e-5, padded),
                path,
                op_types_to_quantize=["MatMul", "Attention"],
                per_channel=True,
                reduce_range=True,
                extra_options={"DefaultTensorType": TensorProto.FLOAT},
            )
            self.session = onnxruntime.InferenceSession(path, options)

    def answer(self, question: str, context: str) -> str:
        paragraphs = best_paragraphs(question, [p for p in context.split("\n\n") if p.strip()])
        return max(
            _best_span(paragraph, *window)
            for paragraph in paragraphs
            for window in self.windows(question.strip(), paragraph)
        )[1]

    def answer_paragraphs(self, pairs: Sequence[tuple[str, str]], batch: int) -> list[str]:
        """The windows go in batches of like length, so that little is padding."""
        encoded = self.tokenizer.encode_batch([(asked.strip(), text) for asked, text in pairs])
        windows = [(row, w) for row, e in enumerate(encoded) for w in (e, *e.overflowing)]
        windows.sort(key=lambda pair: len(pair[1]))
        best = [(-math.inf, "")] * len(pairs)
        for first in range(0, len(windows), batch):
            part = windows[first : first + batch]
            lengths = np.array([len(window) for _, window in part], np.int32)
            ids = np.array([np.pad(w.ids, (0, lengths[-1] - len(w))) for _, w in part], np.int32)
            (logits,) = self.session.run(None, {"ids": ids, "lengths": lengths})
            for (row, window), own in zip(part, logits, strict=True):
                best[row] = max(best[row], _best_span(pairs[row][1], *_of_text(window, own)))
        return [text for _, text in best]

    def windows(self, question: str, context: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The character offsets and the logits of each window's tokens, as `[tokens, 2]`."""
        first = self.tokenizer.encode(question, context)
        for window in (first, *first.overflowing):
            (logits,) = self.session.run(None, {"ids": np.array([window.ids], np.int32)})
            yield _of_text(window, logits[0])


def _of_text(window: Encoding, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    inside = [index for index, part in enumerate(window.sequence_ids) if part == 1]
    return np.array(window.offsets)[inside], logits[inside]


def _best_span(context: str, offsets: np.ndarray, logits: np.ndarray) -> tuple[float, str]:
    start, end = logits.T
    length = np.arange(len(end))[None, :] - np.arange(len(start))[:, None]
    spans = np.where((length >= 0) & (length < MAX_SPAN), start[:, None] + end, -np.inf)
    s, e = np.unravel_index(spans.argmax(), spans.shape)
    return float(spans[s, e]), context[offsets[s, 0] : offsets[e, 1]]


def best_paragraphs(question: str, paragraphs: list[str]) -> list[str]:
    """The `PARAGRAPHS` best by BM25, with its usual constants and this text's statistics."""
    if len(paragraphs) <= PARAGRAPHS:
        return paragraphs
    asked, *counts = (Counter(re.findall(r"\w+", t.lower())) for t in (question, *paragraphs))
    lengths = np.array([count.total() for count in counts])
    scores = np.zeros(len(paragraphs))
    for word in asked:
        found = np.array([count[word] for count in counts])
        rarity = math.log((len(counts) + 1) / (np.count_nonzero(found) + 0.5))
        scores += rarity * found / (found + 1.2 * (0.25 + 0.75 * lengths / lengths.mean()))
    return [paragraphs[index] for index in np.argsort(-scores)[:PARAGRAPHS]]


def _graph(weights: Arrays, epsilon: float, padded: bool) -> onnx.ModelProto:
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def op(kind: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = []
        for value in inputs:
            if isinstance(value, np.ndarray):
                constants.append(numpy_helper.from_array(value, f"constant{len(constants)}"))
            names.append(value if isinstance(value, str) else constants[-1].name)
        output = f"{kind}{len(nodes)}"
        outputs = [output, "mask"] if kind == "EmbedLayerNormalization" else [output]
        domain = "" if kind in ("MatMul", "Add") else "com.microsoft"
        nodes.append(helper.make_node(kind, names, outputs, output, domain=domain, **attributes))
        return output

    def pair(layer: str) -> list[np.ndarray]:
        names = ("gamma", "beta") if layer.endswith("norm") else ("kernel", "bias")
        return [weights[f"{layer}/{name}"] for name in names]

    def dense_skip_norm(x: str, dense: str, skip: str, norm: str) -> str:
        kernel, bias = pair(dense)
        product = op("MatMul", x, kernel)
        return op("SkipLayerNormalization", product, skip, *pair(norm), bias, epsilon=epsilon)

    tables = weights[WORD_TABLE], weights["embedding/positions"]
    x = op(
        "EmbedLayerNormalization", "ids", "", *tables, "", *pair("embedding/norm"), epsilon=epsilon
    )
    mask = ["lengths"] * padded
    for block in (f"block_{index}" for index in range(LAYERS)):
        attended = op("Attention", x, *pair(f"{block}/query_key_value"), *mask, num_heads=HEADS)
        x = dense_skip_norm(attended, f"{block}/merge", x, f"{block}/attention_norm")
        kernel, bias = pair(f"{block}/expand")
        hidden = op("BiasGelu", op("MatMul", x, kernel), bias)
        x = dense_skip_norm(hidden, f"{block}/contract", x, f"{block}/output_norm")
    kernel, bias = pair("head/span")
    logits = op("Add", op("MatMul", x, kernel), bias)

    rows = "rows" if padded else 1
    inputs = [helper.make_tensor_value_info("ids", TensorProto.INT32, [rows, "tokens"])]
    inputs += [helper.make_tensor_value_info(name, TensorProto.INT32, [rows]) for name in mask]
    outputs = [helper.make_tensor_value_info(logits, TensorProto.FLOAT, [rows, "tokens", 2])]
    graph = helper.make_graph(nodes, "peer", inputs, outputs, constants)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)
