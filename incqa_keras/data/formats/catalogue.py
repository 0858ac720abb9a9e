"""Data sets by name, from TensorFlow Datasets."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from incqa_keras.data.formats.records import Record, columns, flat_record
from incqa_keras.options import refuse_unknown

NAMES = ("squad", "squad/v1.1", "squad/v2.0")
SPLITS = ("train", "validation")


def read_tfds(name: str, split: str) -> Iterator[Record]:
    """Download the set from its authors on first use, into TFDS's own folder."""
    refuse_unknown("split", [split], SPLITS)
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # else it may look in cloud storage first
    builder = tfds.builder(name)
    config = tfds.download.DownloadConfig(try_download_gcs=False)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            builder.download_and_prepare(download_config=config)
    except (OSError, tfds.download.DownloadError) as error:
        raise ValueError(f"Cannot download {name}: {error}") from None
    fields = columns(builder.info.features)
    for number, row in enumerate(builder.as_dataset(split).as_numpy_iterator(), 1):
        yield flat_record(
            f"row {number}", {field: _plain(row[key]) for field, key in fields.items()}
        )


def _plain(value: Any) -> Any:
    """Python's own types. Text comes as bytes, while its offsets count characters."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_plain(part) for part in value]
    return value.decode() if isinstance(value, bytes) else value
