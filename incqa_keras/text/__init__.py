"""Tokenizing, with offsets into the caller's own text."""

from incqa_keras.text.tokenizer import Tokenizer, Tokens

__all__ = ["Tokenizer", "Tokens"]
