"""The texts that `incqa ask` is given: files, folders and pipes."""

import codecs
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from zoo.cli.display import one_line

CHUNK = 65536  # bytes
SUFFIXES = (".txt", ".text", ".md", ".markdown", ".rst")


def decode(source: BinaryIO, name: object, encoding: str) -> Iterator[str]:
    """The text of `source` as it arrives, with its line ends untouched."""
    try:
        yield from codecs.iterdecode(iter(lambda: source.read(CHUNK), b""), encoding)
    except UnicodeError:
        raise ValueError(
            f"{name} is not {encoding.removesuffix('-sig').upper()} text. "
            "Name its encoding with --encoding, such as cp1252 or utf-16."
        ) from None


def find_files(names: Sequence[str]) -> list[Path]:
    """Each named file, and the text files anywhere under each named folder, once each."""
    if "-" in names:
        raise ValueError("Standard input cannot be read together with files.")
    files: dict[Path, Path] = {}
    for path in map(Path, names):
        path.stat()  # a mistake fails before the model loads
        for file in _text_files(path) if path.is_dir() else [path]:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def read_files(files: Sequence[Path], encoding: str) -> Iterator[tuple[Path, str]]:
    for path in files:
        with path.open("rb") as source:
            yield path, "".join(decode(source, path, encoding))


def _text_files(folder: Path) -> list[Path]:
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(folder).parts)
    ]
    texts = [path for path in files if path.suffix.lower() in SUFFIXES]
    if not texts:
        raise ValueError(f"{folder} holds no file that ends in {', '.join(SUFFIXES)}.")
    if others := len(files) - len(texts):
        kinds = ", ".join(SUFFIXES)
        print(
            one_line(f"Left out {others:,} files in {folder} that are not {kinds}."),
            file=sys.stderr,
        )
    return texts
