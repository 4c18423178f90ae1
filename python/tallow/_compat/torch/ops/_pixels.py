"""Pillow's decoders, made to give the values that torchvision gets from libjpeg and libpng."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageFile, ImageSequence

Pixels = Any  # an array: height, width, channels

# torchvision's ImageReadMode.
UNCHANGED, GREY, GREY_ALPHA, RGB, RGB_ALPHA = range(5)

_ORIENTATION_TAG = 0x112
# libpng's weights of red, green and blue, out of 2**15, for the shares that torchvision asks for.
_GREY_WEIGHTS = np.array([9794, 19234, 3740])


def _array(image: Image.Image) -> Pixels:
    return np.atleast_3d(np.array(image))


def _jpeg(image: Image.Image, mode: int) -> Pixels:
    if mode == UNCHANGED:  # Pillow inverts CMYK, which Adobe's programs store inverted
        return 255 - _array(image) if image.mode == "CMYK" else _array(image)
    if mode not in (GREY, RGB):
        raise RuntimeError("a JPEG image has no alpha channel; read it as GRAY, RGB or UNCHANGED")
    if mode == GREY:
        image.draft("L", None)  # the luma as stored, not as recomputed from rounded colours
    return _array(image.convert("L" if mode == GREY else "RGB"))


def _png_bytes(data: bytes, raw_mode: str) -> Pixels:
    with Image.open(io.BytesIO(data)) as image:
        image.tile = [tile._replace(args=raw_mode) for tile in image.tile]
        return _array(image).astype(np.uint16)


def _png_samples(image: ImageFile.ImageFile, data: bytes) -> Pixels:
    """Pillow keeps only the high bytes of 16-bit colour, so those files are unpacked twice."""
    raw_mode = str(image.tile[0].args)
    if raw_mode == "LA;16B":
        halves = _png_bytes(data, "RGBA")
        return halves[..., ::2] << 8 | halves[..., 1::2]
    if raw_mode in ("RGB;16B", "RGBA;16B"):
        return _png_bytes(data, raw_mode) << 8 | _png_bytes(data, raw_mode.replace("16B", "16L"))
    if raw_mode == "I;16B":
        return _array(image).astype(np.uint16)
    return _array(image.convert("L") if image.mode == "1" else image)


def _png(image: ImageFile.ImageFile, data: bytes, mode: int) -> Pixels:
    if mode == UNCHANGED:
        return _png_samples(image, data)
    samples = _array(image.convert("RGBA")) if image.mode == "P" else _png_samples(image, data)
    has_alpha = samples.shape[2] % 2 == 0
    colour = samples[..., :-1] if has_alpha else samples
    if mode in (RGB, RGB_ALPHA):
        colour = np.broadcast_to(colour, (*colour.shape[:2], 3))
    elif colour.shape[2] == 3:
        half = 1 << 14 if samples.dtype == np.uint16 else 0  # libpng rounds only 16 bits
        colour = ((colour @ _GREY_WEIGHTS + half) >> 15)[..., None].astype(samples.dtype)
    if mode in (GREY, RGB):
        return colour
    opaque = np.full_like(samples[..., :1], np.iinfo(samples.dtype).max)
    return np.concatenate([colour, samples[..., -1:] if has_alpha else opaque], 2)


def _upright(pixels: Pixels, orientation: object) -> Pixels:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def decode(data: bytes, formats: Sequence[str], mode: int, applies_orientation: bool) -> Pixels:
    """An animation has its frames along a further first axis."""
    if mode not in range(RGB_ALPHA + 1):
        raise RuntimeError(f"{mode} is not an ImageReadMode")
    with Image.open(io.BytesIO(data), formats=list(formats)) as image:
        if image.format == "GIF":
            frames = [_array(frame.convert("RGB")) for frame in ImageSequence.Iterator(image)]
            return np.stack(frames) if len(frames) > 1 else frames[0]
        if image.format == "WEBP":  # torchvision neither turns these nor makes them grey
            return _array(image.convert({RGB: "RGB", RGB_ALPHA: "RGBA"}.get(mode, image.mode)))
        pixels = _png(image, data, mode) if image.format == "PNG" else _jpeg(image, mode)
        orientation = image.getexif().get(_ORIENTATION_TAG) if applies_orientation else None
        return _upright(pixels, orientation)
