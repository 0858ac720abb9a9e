"""A zoo of question-answering models that read incrementally.

Example:
    reader = zoo.load()
    reader.answer("Where is the key?", "The key is in the boiler room.").text
"""

from incqa_keras import Answer
from zoo.factory import build, export, hypermodel, load, tokenizer, train, tune
from zoo.registry import names

__all__ = ["Answer", "build", "export", "hypermodel", "load", "names", "tokenizer", "train", "tune"]
