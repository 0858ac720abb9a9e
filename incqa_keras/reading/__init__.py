"""The reading loop, and the `Reader` and `Stream` that call it."""

from incqa_keras.reading.reader import Reader
from incqa_keras.stream import Stream

__all__ = ["Reader", "Stream"]
