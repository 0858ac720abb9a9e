"""The peer to beat: DistilBERT, fine-tuned on SQuAD, in int8 on ONNX Runtime.

The graph is written directly in ONNX Runtime's fused transformer ops, which is what its
optimiser makes of an export, and needs no PyTorch. The benchmark prints the peer's F1, so
a fault here would show.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import safetensors.numpy
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic
from tokenizers import BertWordPieceTokenizer

NAME = "distilbert/distilbert-base-cased-distilled-squad"
LAYERS, HEADS, EPSILON = 6, 12, 1e-12
WINDOW, OVERLAP, MAX_SPAN = 384, 128, 30


class DistilBert:
    """Answers one question at a time, without padding, in overlapping windows."""

    def __init__(self, threads: int) -> None:
        self.tokenizer = BertWordPieceTokenizer(hf_hub_download(NAME, "vocab.txt"), lowercase=False)
        self.tokenizer.enable_truncation(WINDOW, stride=OVERLAP, strategy="only_second")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "int8.onnx")
            quantize_dynamic(
                _graph(safetensors.numpy.load_file(hf_hub_download(NAME, "model.safetensors"))),
                path,
                op_types_to_quantize=["MatMul", "Attention"],
                per_channel=True,
                reduce_range=True,
                extra_options={"DefaultTensorType": TensorProto.FLOAT},
            )
            self.session = onnxruntime.InferenceSession(path, options)

    def answer(self, question: str, context: str) -> str:
        first = self.tokenizer.encode(question, context)
        candidates = []
        for window in (first, *first.overflowing):
            (logits,) = self.session.run(None, {"ids": np.array([window.ids], np.int32)})
            inside = [index for index, part in enumerate(window.sequence_ids) if part == 1]
            start, end = logits[0, inside].T
            length = np.arange(len(end))[None, :] - np.arange(len(start))[:, None]
            spans = np.where((length >= 0) & (length < MAX_SPAN), start[:, None] + end, -np.inf)
            s, e = np.unravel_index(spans.argmax(), spans.shape)
            text = context[window.offsets[inside[s]][0] : window.offsets[inside[e]][1]]
            candidates.append((spans[s, e], text))
        return str(max(candidates)[1])


def _graph(weights: dict[str, np.ndarray]) -> onnx.ModelProto:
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

    def pair(name: str) -> tuple[np.ndarray, np.ndarray]:
        return weights[f"{name}.weight"].T, weights[f"{name}.bias"]

    def dense_skip_norm(x: str, dense: str, skip: str, norm: str) -> str:
        kernel, bias = pair(dense)
        product = op("MatMul", x, kernel)
        return op("SkipLayerNormalization", product, skip, *pair(norm), bias, epsilon=EPSILON)

    tables = (weights[f"distilbert.embeddings.{k}_embeddings.weight"] for k in ("word", "position"))
    norm = pair("distilbert.embeddings.LayerNorm")
    x = op("EmbedLayerNormalization", "ids", "", *tables, "", *norm, epsilon=EPSILON)
    for index in range(LAYERS):
        layer = f"distilbert.transformer.layer.{index}"
        kernels, biases = zip(*(pair(f"{layer}.attention.{k}_lin") for k in "qkv"), strict=True)
        attended = op("Attention", x, np.hstack(kernels), np.hstack(biases), num_heads=HEADS)
        x = dense_skip_norm(attended, f"{layer}.attention.out_lin", x, f"{layer}.sa_layer_norm")
        kernel, bias = pair(f"{layer}.ffn.lin1")
        hidden = op("BiasGelu", op("MatMul", x, kernel), bias)
        x = dense_skip_norm(hidden, f"{layer}.ffn.lin2", x, f"{layer}.output_layer_norm")
    kernel, bias = pair("qa_outputs")
    logits = op("Add", op("MatMul", x, kernel), bias)

    inputs = [helper.make_tensor_value_info("ids", TensorProto.INT32, [1, "tokens"])]
    outputs = [helper.make_tensor_value_info(logits, TensorProto.FLOAT, [1, "tokens", 2])]
    graph = helper.make_graph(nodes, "distilbert", inputs, outputs, constants)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)
