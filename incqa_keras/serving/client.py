"""A client for TF Serving's REST API. It needs only the standard library."""

import contextlib
import dataclasses
import http.client
import json
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Unpack

from incqa_keras import questions
from incqa_keras.answer import Answer
from incqa_keras.options import check_number
from incqa_keras.questions import Options, Pair
from incqa_keras.stream import Stream

ROWS_PER_REQUEST = 16  # within the exported batching configuration's limit
PIECE = 65536  # characters of a stream per request


class ServerError(OSError):
    """The server could not be reached, took too long, or refused the whole request."""


class Client:
    """Answers questions with an exported reader, through the methods of `Reader`.

    Args:
        url: The server's REST address.
        model: The name that it serves the export under.
        version: One version of the export; by default the server's latest.
        timeout: Seconds to wait for the server, on each request.

    Example:
        client = Client("http://localhost:8501", "reader")
        client.answer("Where is the key?", "The key is in the boiler room.").text
    """

    def __init__(
        self,
        url: str = "http://localhost:8501",
        model: str = "reader",
        version: int | None = None,
        timeout: float = 30.0,
    ) -> None:
        if urllib.parse.urlsplit(url).scheme not in ("http", "https"):
            raise ValueError(f"The server's address must start with http:// or https://: {url}")
        check_number("timeout", timeout, 1e-3, 1e6)
        path = urllib.parse.quote(model, safe="")
        if version is not None:
            check_number("version", version, 0, whole=True)
            path += f"/versions/{version}"
        self.url = f"{url.rstrip('/')}/v1/models/{path}:predict"
        self.timeout = timeout

    def answer(self, question: str, context: str, **options: Unpack[Options]) -> Answer:
        """The best answer in `context`. Bad input raises a `ValueError`."""
        (answer,) = self.answer_many([(question, context)], **options)
        return answer.or_raise()

    def answer_many(self, pairs: Iterable[Pair], **options: Unpack[Options]) -> Iterator[Answer]:
        """Answer `(question, context)` pairs in batches, lazily and in order.

        A bad pair fails alone: its answer is empty and has an `error`.
        """
        inputs = _inputs(options)

        def answer(batch: list[Pair]) -> list[Answer]:
            if options.get("in_order"):
                rows = [{"question": q, "text": c, "state": "", "final": True} for q, c in batch]
                return list(map(_answer, self.predict("stream", rows, inputs)))
            rows = [{"question": question, "context": context} for question, context in batch]
            return list(map(_answer, self.predict("serving_default", rows, inputs)))

        return questions.answer_in_batches(pairs, answer, ROWS_PER_REQUEST, whole=True)

    def stream(self, question: str, **options: Unpack[Options]) -> "Stream[_RemoteCursor]":
        """Start answering from text that is yet to come. After a `ServerError`, feed again."""
        questions.check_text("question", question)
        return Stream(_RemoteCursor(self, question, _inputs(options)))

    def predict(
        self, signature: str, rows: list[dict[str, Any]], options: dict[str, Any]
    ) -> list[dict[str, Any]]:
        """One request: each row's outputs. With `options`, it goes to the signature's twin."""
        body = {
            "signature_name": signature + "_with_options" * bool(options),
            "instances": [{**row, **options} for row in rows],
        }
        data = json.dumps(body, ensure_ascii=False).encode()
        request = urllib.request.Request(self.url, data, {"Content-Type": "application/json"})
        try:
            with urllib.request.urlopen(request, timeout=self.timeout) as response:
                reply = response.read()
        except urllib.error.HTTPError as error:
            raise ServerError(f"{self.url} answered {error.code}: {_cause(error)}") from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, TimeoutError):
                raise ServerError(f"{self.url} did not answer in {self.timeout:g} s.") from None
            raise ServerError(f"Cannot reach {self.url}: {cause}") from None
        with contextlib.suppress(ValueError, KeyError, TypeError):
            outputs: list[dict[str, Any]] = json.loads(reply)["predictions"]
            if len(list(map(_answer, outputs))) == len(rows):
                return outputs
        raise ServerError(f"{self.url} does not serve an exported reader: {reply[:100]!r}")


@dataclasses.dataclass(frozen=True)
class _RemoteCursor:
    """A stream's position, which is all in the state that the server last returned."""

    client: Client
    question: str
    options: dict[str, Any]
    state: str = ""
    best: Answer = dataclasses.field(default_factory=Answer)
    slack: int = 0

    def after(self, texts: Sequence[str], final: bool) -> "_RemoteCursor":
        (text,), moved = texts, self
        for begin in range(0, max(len(text), 1), PIECE):
            row = {
                "question": self.question,
                "text": text[begin : begin + PIECE],
                "state": moved.state,
                "final": final and begin + PIECE >= len(text),
            }
            (outputs,) = self.client.predict("stream", [row], self.options)
            moved = dataclasses.replace(self, state=outputs["state"], best=_answer(outputs))
            if outputs["done"]:
                break
        return moved

    def answers(self) -> list[Answer]:
        return [self.best]


def _inputs(options: Options) -> dict[str, Any]:
    numbers = questions.given_numbers(options)
    if not numbers and not options.get("read_all"):
        return {}
    # A negative threshold asks for the reader's own. JSON has no infinity.
    inputs = {name: min(numbers.get(name, -1.0), 1e30) for name in ("min_score", "stop_threshold")}
    return {**inputs, "read_all": bool(options.get("read_all"))}


def _answer(outputs: dict[str, Any]) -> Answer:
    return Answer(**{field.name: outputs[field.name] for field in dataclasses.fields(Answer)})


def _cause(error: urllib.error.HTTPError) -> str:
    """TF Serving's own message, on one line; or the status, from a proxy in front of it."""
    with error, contextlib.suppress(ValueError, KeyError, TypeError, OSError):
        return " ".join(str(json.load(error)["error"]).split())
    return str(error.reason)
