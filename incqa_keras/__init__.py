"""Layers, models, training and reading for incremental question answering.

Importing this package does not import Keras or TensorFlow.
"""

import importlib
import sys
from types import ModuleType

import wrapt

from incqa_keras.answer import Answer

__all__ = ["Answer"]
__version__ = "0.1.0"


@wrapt.when_imported("keras")
@wrapt.when_imported("incqa_keras.layers")
def _register_with_keras(imported: ModuleType) -> None:
    """Let `keras.models.load_model` find our classes, whichever package is imported first."""
    # When our layers are what loads Keras, they must finish before the models can use them.
    if imported.__name__ != "keras" or "incqa_keras.layers" not in sys.modules:
        importlib.import_module("incqa_keras.models")
