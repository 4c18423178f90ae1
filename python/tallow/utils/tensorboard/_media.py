"""Tensors as arrays, and arrays as pictures and sound. Pillow encodes the pictures."""

import importlib
import io
import wave
from collections.abc import Sequence
from typing import Any

import numpy as np

import tallow

Array = np.ndarray[Any, Any]


def as_array(value: Any) -> Array:
    """From a tensor on any device, an array, a number or a list of those."""
    if isinstance(value, tallow.Tensor):
        value = (value.float() if value.dtype is tallow.bfloat16 else value).numpy(force=True)
    elif isinstance(value, list | tuple):
        value = [as_array(item) for item in value]
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"TensorBoard logs real numbers, but got {type(value).__name__}")
    return array


def tiled(images: Array, columns: int) -> Array:
    """NHWC images as one HWC picture, row by row. Unused places are black."""
    count, height, width, channels = images.shape
    rows = -(-count // columns)
    images = np.pad(images, [(0, rows * columns - count), (0, 0), (0, 0), (0, 0)])
    grid = images.reshape(rows, columns, height, width, channels).swapaxes(1, 2)
    return grid.reshape(rows * height, columns * width, channels)


def as_pixels(images: Any, dataformats: str) -> Array:
    """NHWC bytes, in RGB or RGBA. Values of any dtype but uint8 run from 0 to 1."""
    array, axes = as_array(images), dataformats.upper()
    if isinstance(images, list | tuple) and "N" not in axes and array.ndim == len(axes) + 1:
        axes = f"N{axes}"
    is_format = set("HW") <= set(axes) <= set("NHWC") and len(set(axes)) == len(axes)
    if not is_format or len(axes) != array.ndim or not array.size:
        raise ValueError(
            f"an image of shape {list(array.shape)} does not fit dataformats={dataformats!r}, "
            "which names each axis by one of N, C, H and W"
        )
    for missing in set("NC") - set(axes):
        array, axes = array[None], missing + axes
    array = array.transpose([axes.index(axis) for axis in "NHWC"])
    if array.shape[3] not in (1, 3, 4):
        raise ValueError(
            f"an image has 1, 3 or 4 channels, but got {array.shape[3]} by "
            f"dataformats={dataformats!r}"
        )
    if array.dtype != np.uint8:
        array = (np.nan_to_num(array.astype(np.float32)).clip(0, 1) * 255).astype(np.uint8)
    return array.repeat(3, axis=3) if array.shape[3] == 1 else array


def picture_of(pixels: Array) -> Any:
    return importlib.import_module("PIL.Image").fromarray(pixels)


def draw_boxes(picture: Any, boxes: Array, labels: Sequence[str] | None) -> None:
    if labels is not None and len(labels) != len(boxes):
        raise ValueError(f"got {len(labels)} labels for {len(boxes)} boxes")
    pen = importlib.import_module("PIL.ImageDraw").Draw(picture)
    for index, (left, top, right, bottom) in enumerate(boxes.tolist()):
        corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
        pen.line(corners, fill="red", width=2)
        if labels is not None:
            place, text = (left + 2, top + 1), str(labels[index])
            pen.rectangle(pen.textbbox(place, text), fill="red")
            pen.text(place, text, fill="black")


def encoded(picture: Any, format: str = "PNG", **options: Any) -> bytes:
    stream = io.BytesIO()
    picture.save(stream, format, **options)
    return stream.getvalue()


def drawn(figure: Any, close: bool) -> Array:
    """A figure of Matplotlib's as HWC bytes."""
    canvas = importlib.import_module("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.array(canvas.buffer_rgba())[..., :3]
    if close:
        importlib.import_module("matplotlib.pyplot").close(figure)
    return pixels


def wav_of(samples: Array, rate: int) -> bytes:
    stream = io.BytesIO()
    with wave.open(stream, "wb") as sound:
        sound.setparams((1, 2, rate, 0, "NONE", ""))
        sound.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return stream.getvalue()
