"""The `incqa` command. Commands import TensorFlow only when they need it."""

import gc
import io
import logging
import os
import sys
from collections.abc import Sequence

from zoo.cli.parser import parse


def main() -> int:
    """The console script: `run`, with TensorFlow's own messages switched off."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "0":
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
        _silence_native_stderr()
        logging.getLogger("tensorflow").disabled = True
        logging.getLogger("absl").disabled = True
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    logger = logging.getLogger("incqa_keras")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    # TensorFlow makes a million lasting objects, and looking for garbage among them costs a second.
    gc.set_threshold(100_000)
    status = run(sys.argv[1:])
    gc.freeze()
    return status


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status. A user's mistake is one line and status 2."""
    try:
        options = parse(arguments)
        options.command(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes standard output once more on exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("incqa: interrupted.", file=sys.stderr)
        return 130
    except (ValueError, OSError) as error:
        cause = str(error)
        if isinstance(error, OSError) and error.filename:
            cause = f"{error.filename}: {error.strerror}."
        print("incqa:", " ".join(cause.split("\n")), file=sys.stderr)
        return 2
    return 0


def _silence_native_stderr() -> None:
    """Some of TensorFlow's C++ start-up lines ignore the log level; Python keeps the stream."""
    sys.stderr = open(os.dup(2), "w", buffering=1, errors="backslashreplace")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
