"""Labelled images from the IDX files of Fashion-MNIST."""

import gzip
import struct
import zlib
from pathlib import Path

import numpy as np

import tallow
from tallow import Tensor


def load_bytes(path: Path, rank: int) -> Tensor:
    """The uint8 array in the IDX file at `path`, or else in the gzipped one beside it."""
    if not path.exists():
        path = path.with_suffix(".gz")
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        magic, *shape = struct.unpack_from(f">{1 + rank}I", data)
        if magic != 0x0800 + rank:
            raise ValueError(f"it does not hold bytes in {rank} dimensions")
        array = np.frombuffer(data, np.uint8, offset=4 + 4 * rank).reshape(shape)
    except (EOFError, ValueError, gzip.BadGzipFile, struct.error, zlib.error) as error:
        raise ValueError(f"'{path}' is truncated or damaged: {error}") from error
    return tallow.tensor(array)


def load_dataset(folder: Path, part: str) -> tuple[Tensor, Tensor]:
    """Images [count, 1, 28, 28] from 0 to 1, and their labels. `part` is "train" or "t10k"."""
    images = load_bytes(folder / f"{part}-images-idx3-ubyte", 3)
    labels = load_bytes(folder / f"{part}-labels-idx1-ubyte", 1)
    if len(labels) == 0 or images.shape != (len(labels), 28, 28):
        raise ValueError(
            f"the {part} files in '{folder}' must hold some 28x28 images, and a label for each"
        )
    return images.unsqueeze(1) / 255, labels.long()
