"""The files that TensorBoard's projector reads."""

import json
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from tallow import Tensor
from tallow.utils.tensorboard import _media
from tallow.utils.tensorboard._files import write_file


def _cell(value: object) -> str:
    return str(value).replace("\t", " ").replace("\n", " ")


def _table(rows: Sequence[Sequence[object]]) -> bytes:
    return "".join("\t".join(map(_cell, row)) + "\n" for row in rows).encode()


def _labels(metadata: Any, header: Sequence[str] | None) -> bytes:
    rows = metadata.tolist() if isinstance(metadata, Tensor) else metadata
    if not header:
        return _table([[label] for label in rows])
    if any(len(row) != len(header) for row in rows):
        raise ValueError(f"add_embedding: each row of metadata needs {len(header)} columns")
    return _table([header, *rows])


def _sprite(images: _media.Array) -> bytes:
    side = math.isqrt(len(images) - 1) + 1
    square = np.pad(images, [(0, side * side - len(images)), (0, 0), (0, 0), (0, 0)])
    return _media.encoded(_media.picture_of(_media.tiled(square, side)))


def write(
    log_dir: str,
    tag: str,
    step: int,
    points: Any,
    metadata: Any,
    header: Sequence[str] | None,
    images: Any,
) -> str:
    """Writes one embedding, and returns its entry for projector_config.pbtxt."""
    points = _media.as_array(points)
    if points.ndim != 2:
        raise ValueError(f"add_embedding: mat is [points, features], but got {list(points.shape)}")
    for name, given in ("metadata", metadata), ("label_img", images):
        if given is not None and len(given) != len(points):
            raise ValueError(f"add_embedding: {name} has {len(given)} rows for {len(points)}")
    folder = f"{step:05}/" + tag.replace("%", "%25").replace("/", "%2f").replace("\\", "%5c")

    def field(name: str, text: str) -> str:
        return f"{name}: {json.dumps(text, ensure_ascii=False)}"

    files = {"tensors.tsv": _table(points.tolist())}
    fields = [
        field("tensor_name", f"{tag}:{step:05}"),
        field("tensor_path", f"{folder}/tensors.tsv"),
    ]
    if metadata is not None:
        files["metadata.tsv"] = _labels(metadata, header)
        fields.append(field("metadata_path", f"{folder}/metadata.tsv"))
    if images is not None:
        pixels = _media.as_pixels(images, "NCHW")
        files["sprite.png"] = _sprite(pixels)
        size = f"single_image_dim: [{pixels.shape[2]}, {pixels.shape[1]}]"
        fields.append(f"sprite {{ {field('image_path', f'{folder}/sprite.png')} {size} }}")
    for name, contents in files.items():
        write_file(os.path.join(log_dir, folder, name), contents)
    return "embeddings {\n" + "".join(f"  {each}\n" for each in fields) + "}\n"
