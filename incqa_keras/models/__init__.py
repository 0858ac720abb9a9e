"""Functional Keras models. Importing this package lets `keras.models.load_model` find them."""

from incqa_keras.models.coattention_reader import CoattentionReader
from incqa_keras.models.docqa import DocQA
from incqa_keras.models.sliced_transformer import SlicedTransformer
from incqa_keras.models.span_model import SpanModel

__all__ = ["CoattentionReader", "DocQA", "SlicedTransformer", "SpanModel"]
