"""Layers, models, training and reading for incremental question answering.

Importing this package does not import Keras or TensorFlow.
"""

import importlib
import sys

import wrapt

from incqa_keras.answer import Answer

__all__ = ["Answer"]
__version__ = "0.1.0"


@wrapt.when_imported("keras")
def _register_with_keras(keras: object) -> None:
    """Let `keras.models.load_model` find our classes, whichever package is imported first."""
    if "incqa_keras.layers" not in sys.modules:  # else that very import is what loads Keras
        importlib.import_module("incqa_keras.models")
