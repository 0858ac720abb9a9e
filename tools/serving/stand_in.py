"""A stand-in for `tensorflow_model_server`: its REST predict API over TensorFlow's C++ loader.

It is run as a script by `tools.serving.launch`, and imports only the standard library. Like
the real server it loads with `LoadSavedModel`, links tensorflow-text's ops and has XLA off.
It does not batch requests together, replay warm-up requests or watch for new versions.
"""

import base64
import ctypes
import json
import re
import sys
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

STRING, STRING_SIZE = 7, 24  # TF_DataType, and sizeof(TF_TString)
NUMBERS: dict[int, Any] = {1: ctypes.c_float, 3: ctypes.c_int32, 9: c_int64, 10: ctypes.c_bool}
JSON_TYPES: dict[int, tuple[type, ...]] = {1: (int, float), 7: (str, dict), 10: (bool,)}


class _Port(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class Model:
    """A loaded SavedModel. `signatures` gives each tensor's name in the graph, and its type."""

    def __init__(self, packages: Path, folder: str, signatures: dict[str, Any]) -> None:
        self.signatures = signatures
        ctypes.CDLL(str(packages / "tensorflow/libtensorflow_framework.so.2"), ctypes.RTLD_GLOBAL)
        self._library = ctypes.CDLL(str(packages / "tensorflow/libtensorflow_cc.so.2"))
        self._library["_ZN10tensorflow21DisableXlaCompilationEv"]()
        for name in ("_normalize_ops.so", "_fast_wordpiece_tokenizer.so"):
            self._checked("LoadLibrary", bytes(packages / "tensorflow_text/python/ops" / name))
        self._graph, options = self._call("NewGraph"), self._call("NewSessionOptions")
        arguments = (options, None, folder.encode(), (c_char_p * 1)(b"serve"), 1, self._graph, None)
        self._session = self._checked("LoadSessionFromSavedModel", *arguments)

    def run(self, signature: str, columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
        inputs, outputs = (self.signatures[signature][side] for side in ("inputs", "outputs"))
        values = [_parsed(columns[key], key, kind) for key, (_, kind) in inputs.items()]
        tensors = [
            self._tensor(v, kind) for v, (_, kind) in zip(values, inputs.values(), strict=True)
        ]
        results = (c_void_p * len(outputs))()
        fed = (self._ports(inputs), (c_void_p * len(tensors))(*tensors), len(tensors))
        fetched = (self._ports(outputs), results, len(outputs))
        try:
            self._checked("SessionRun", self._session, None, *fed, *fetched, None, 0, None)
            return {key: self._values(c_void_p(t)) for key, t in zip(outputs, results, strict=True)}
        finally:
            for tensor in (*tensors, *map(c_void_p, filter(None, results))):
                self._call("DeleteTensor", tensor)

    def _call(self, name: str, *arguments: Any, returns: Any = c_void_p) -> Any:
        function = self._library[f"TF_{name}"]
        function.restype = returns
        result = function(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    def _checked(self, name: str, *arguments: Any) -> Any:
        status = self._call("NewStatus")
        result = self._call(name, *arguments, status)
        message = self._call("Message", status, returns=c_char_p)
        self._call("DeleteStatus", status)
        if message:
            raise ValueError(message.decode(errors="replace"))
        return result

    def _ports(self, tensors: dict[str, Any]) -> Any:
        names = (name.encode().split(b":") for name, _ in tensors.values())
        ports = [
            _Port(self._call("GraphOperationByName", self._graph, op), int(i)) for op, i in names
        ]
        return (_Port * len(ports))(*ports)

    def _tensor(self, values: list[Any], kind: int) -> Any:
        count = len(values)
        size = count * (STRING_SIZE if kind == STRING else ctypes.sizeof(NUMBERS[kind]))
        tensor = self._call("AllocateTensor", kind, (c_int64 * 1)(count), 1, c_size_t(size))
        data = self._call("TensorData", tensor).value
        if kind != STRING:
            ctypes.memmove(data, (NUMBERS[kind] * count)(*values), size)
            return tensor
        for row, value in enumerate(values):  # a view, so `values` must outlive the tensor
            place = c_void_p(data + row * STRING_SIZE)
            self._call("StringInit", place)
            self._call("StringAssignView", place, value, c_size_t(len(value)))
        return tensor

    def _values(self, tensor: c_void_p) -> list[Any]:
        if self._call("NumDims", tensor, returns=c_int) != 1:
            raise ValueError("Every output must have the batch as its only dimension.")
        count = self._call("Dim", tensor, 0, returns=c_int64)
        kind, data = (
            self._call("TensorType", tensor, returns=c_int),
            self._call("TensorData", tensor),
        )
        if kind != STRING:
            return list((NUMBERS[kind] * count).from_address(data.value)) if count else []
        places = (c_void_p(data.value + row * STRING_SIZE) for row in range(count))
        return [
            ctypes.string_at(
                self._call("StringGetDataPointer", place),
                self._call("StringGetSize", place, returns=c_size_t),
            ).decode()
            for place in places
        ]


def _parsed(values: list[Any], key: str, kind: int) -> list[Any]:
    if not isinstance(values, list) or any(type(v) not in JSON_TYPES[kind] for v in values):
        raise ValueError(f"JSON Value: {key} is not of the expected type")
    if kind != STRING:
        return values
    return [base64.b64decode(v["b64"]) if isinstance(v, dict) else v.encode() for v in values]


def predict(model: Model, body: dict[str, Any]) -> dict[str, Any]:
    """The reply to a request in the row format (`instances`) or the column format (`inputs`)."""
    name = body.get("signature_name", "serving_default")
    if name not in model.signatures:
        raise ValueError(f'Serving signature name: "{name}" not found in signature def')
    if ("instances" in body) == ("inputs" in body):
        raise ValueError("Give exactly one of the keys 'instances' and 'inputs'")
    expected = model.signatures[name]["inputs"].keys()
    given = body["instances"] if "instances" in body else [body["inputs"]]
    if not given or any(row.keys() != expected for row in given):
        raise ValueError(f"The inputs must be exactly: {', '.join(expected)}")
    if "inputs" in body:
        return {"outputs": model.run(name, body["inputs"])}
    outputs = model.run(name, {key: [row[key] for row in given] for key in expected})
    rows = zip(*outputs.values(), strict=True)
    return {"predictions": [dict(zip(outputs, row, strict=True)) for row in rows]}


def main() -> None:
    packages, folder, name, signatures = sys.argv[1:]
    model = Model(Path(packages), folder, json.loads(signatures))
    route = re.compile(rf"/v1/models/{name}(/versions/{Path(folder).name})?:predict")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status, reply = 404, {"error": f"Servable not found for request: {self.path}"}
            try:
                if route.fullmatch(self.path):
                    status, reply = 200, predict(model, json.loads(body))
            except ValueError as error:
                status, reply = 400, {"error": str(error)}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_: Any) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
