"""Serve an export on loopback, in a process of its own, for as long as a `with` block lasts."""

import contextlib
import json
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from incqa_keras.serving.export import BATCHING

NAME = "reader"
REAL_SERVER = shutil.which("tensorflow_model_server")


@contextlib.contextmanager
def stand_in(version: Path, packages: Path | None = None) -> Iterator[str]:
    """Yield the stand-in's address. `packages` holds the TensorFlow to load; by default ours."""
    (meta,) = SavedModel.FromString((version / "saved_model.pb").read_bytes()).meta_graphs
    signatures = {
        name: {
            side: {key: (info.name, info.dtype) for key, info in getattr(signature, side).items()}
            for side in ("inputs", "outputs")
        }
        for name, signature in meta.signature_def.items()
    }
    script = Path(__file__).with_name("stand_in.py")
    libraries = packages or sysconfig.get_path("platlib")
    # -I -S: no installed package can be imported, ours included.
    command = [sys.executable, "-I", "-S", script, libraries, version, NAME, json.dumps(signatures)]
    with _running(command) as process:
        assert process.stdout
        if not (port := process.stdout.readline().strip()):
            raise RuntimeError(f"The stand-in server could not load {version}.")
        yield f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def real(version: Path) -> Iterator[str]:
    """Yield the address of `tensorflow_model_server`, run with the exported batching."""
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        rest, grpc = one.getsockname()[1], two.getsockname()[1]
    flags = {
        **{"port": grpc, "rest_api_port": rest, "model_name": NAME},
        **{"model_base_path": version.parent.resolve(), "enable_batching": "true"},
        "batching_parameters_file": version.parent / BATCHING,
    }
    url = f"http://127.0.0.1:{rest}"
    with _running([REAL_SERVER, *(f"--{key}={value}" for key, value in flags.items())]) as process:
        while process.poll() is None:
            with (
                contextlib.suppress(OSError),
                urllib.request.urlopen(f"{url}/v1/models/{NAME}") as r,
            ):
                if b"AVAILABLE" in r.read():
                    break
            time.sleep(0.2)
        else:
            raise RuntimeError(f"tensorflow_model_server could not load {version}.")
        yield url


@contextlib.contextmanager
def _running(command: list[object]) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
