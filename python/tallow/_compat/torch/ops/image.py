"""The operators behind torchvision.io, served by Pillow, which torchvision requires."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import tallow
from tallow import Tensor, _lacking

from . import _pixels


def _from_bytes(data: bytes) -> Tensor:
    return tallow.from_numpy(np.frombuffer(bytearray(data), np.uint8))


def _to_bytes(data: Tensor) -> bytes:
    if data.dtype != tallow.uint8 or data.dim() != 1:
        raise RuntimeError(f"a file's bytes are 1-D uint8, but got {data.dtype} {list(data.shape)}")
    return bytes(data.numpy(force=True).tobytes())


def _decoder(*formats: str) -> Callable[..., Tensor]:
    def decode(data: Tensor, mode: int = 0, apply_exif_orientation: bool = False) -> Tensor:
        try:
            pixels = _pixels.decode(_to_bytes(data), formats, mode, apply_exif_orientation)
        except OSError as error:
            raise RuntimeError(f"not a whole {' or '.join(formats)} image: {error}") from error
        return tallow.from_numpy(np.require(pixels, requirements=["C", "W"])).movedim(-1, -3)

    return decode


def _encode(image: Tensor, format: str, **options: Any) -> Tensor:
    if image.dtype != tallow.uint8 or image.dim() != 3 or len(image) not in (1, 3):
        raise RuntimeError(
            f"an image to encode is uint8 [1 or 3, height, width], "
            f"but got {image.dtype} {list(image.shape)}"
        )
    file = io.BytesIO()
    array = image.permute(1, 2, 0).squeeze(2).contiguous().numpy(force=True)
    Image.fromarray(array).save(file, format, **options)
    return _from_bytes(file.getvalue())


decode_image = _decoder("JPEG", "PNG", "WEBP", "GIF")
decode_jpeg, decode_png = _decoder("JPEG"), _decoder("PNG")
decode_webp, decode_gif = _decoder("WEBP"), _decoder("GIF")
decode_jpegs_cuda = encode_jpegs_cuda = _lacking.refusal("torchvision.io", "JPEG coding on a GPU")


def encode_png(image: Tensor, compression_level: int) -> Tensor:
    return _encode(image, "PNG", compress_level=compression_level)


def encode_jpeg(image: Tensor, quality: int) -> Tensor:
    return _encode(image, "JPEG", quality=quality)


def read_file(path: str) -> Tensor:
    try:
        return _from_bytes(Path(path).read_bytes())
    except OSError as error:
        raise RuntimeError(str(error)) from error


def write_file(path: str, data: Tensor) -> Tensor:
    Path(path).write_bytes(_to_bytes(data))
    return data
