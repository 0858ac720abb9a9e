"""SavedModels for TF Serving (`serving.export`), and a client that imports no TensorFlow."""

from incqa_keras.serving.client import Client, ServerError

__all__ = ["Client", "ServerError"]
