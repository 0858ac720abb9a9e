import os
import sys

# As `incqa train` does. TensorFlow reads this when it is imported.
if "tensorflow" not in sys.modules:
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
