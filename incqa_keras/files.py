"""Opening, replacing and locking files."""

import contextlib
import fcntl
import gzip
import io
import json
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

# A gzip file may unpack to the larger of these. Prose shrinks to about a third.
UNPACKED_BYTES, UNPACKED_RATIO = 250_000_000, 100


def writable(path: Path) -> Path:
    """`path` with its links followed, once it is known that a file can be put there."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise ValueError(f"Cannot write {path}: it is not a regular file.")
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
    return path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` only if the block succeeds."""
    path = writable(path)
    temporary = path.with_name(f".{path.name}.partial")
    try:
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def lock(handle: int, if_taken: str) -> None:
    """Hold an open file or folder until it is closed, or raise a `ValueError` saying `if_taken`."""
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise ValueError(if_taken) from None


@contextlib.contextmanager
def locked_folder(folder: Path, if_taken: str) -> Iterator[None]:
    """Make `folder` if need be, and keep other processes that ask likewise out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        lock(handle, if_taken)
        yield
    finally:
        os.close(handle)


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open UTF-8 or UTF-16 text with its line ends untouched, through gzip if it ends in `.gz`."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as data:
            if isinstance(data, gzip.GzipFile):
                limit = max(UNPACKED_BYTES, UNPACKED_RATIO * path.stat().st_size)
                if data.seek(limit + 1) > limit:
                    raise ValueError(
                        f"{path} unpacks to more than its limit of {limit:,} bytes. "
                        "If you trust it, unpack it first."
                    )
                data.rewind()
            yield io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]), newline="")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}") from None
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 20]
        raise ValueError(
            f"{path} is not {error.encoding.upper()}, or is cut short, at {near!r}. "
            "Save it in the UTF-8 encoding."
        ) from None


def read_json_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def parse_json(text: str, where: object) -> Any:
    """Parse JSON. An error names `where` it was."""
    try:
        return json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{where} is not valid JSON: {error}") from None
