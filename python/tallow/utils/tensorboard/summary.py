"""Builds TensorBoard's Summary messages, from tensors, arrays and numbers."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tallow import Tensor
from tallow.utils.tensorboard import _media, _protos
from tallow.utils.tensorboard._media import as_array

__all__ = [
    "audio",
    "custom_scalars",
    "histogram",
    "histogram_raw",
    "hparams",
    "image",
    "image_boxes",
    "mesh",
    "pr_curve",
    "pr_curve_raw",
    "scalar",
    "tensor_proto",
    "text",
    "video",
]

_IMAGES_IN_A_ROW = 8
_MOST_THRESHOLDS = 127
# TensorFlow's name for each dtype, and the field that holds its values.
_DTYPES = {
    "bool": ("DT_BOOL", "bool_val"),
    "uint8": ("DT_UINT8", "int_val"),
    "int8": ("DT_INT8", "int_val"),
    "int16": ("DT_INT16", "int_val"),
    "int32": ("DT_INT32", "int_val"),
    "int64": ("DT_INT64", "int64_val"),
    "float16": ("DT_HALF", "half_val"),
    "float32": ("DT_FLOAT", "float_val"),
    "float64": ("DT_DOUBLE", "double_val"),
}


def _summary(tag: str, **fields: Any) -> Any:
    return _protos.Summary(value=[{"tag": tag, **fields}])


def _for_plugin(plugin: str, tag: str, content: Any = None, **fields: Any) -> Any:
    serialized = b"" if content is None else content.SerializeToString()
    metadata = {"plugin_data": {"plugin_name": plugin, "content": serialized}}
    return _summary(tag, metadata=metadata, **fields)


def _shape(sizes: Sequence[int]) -> dict[str, Any]:
    return {"dim": [{"size": size} for size in sizes]}


def _tensor(array: _media.Array) -> Any:
    if array.dtype.name not in _DTYPES:
        raise ValueError(f"TensorBoard takes no tensor of {array.dtype.name}")
    dtype, field = _DTYPES[array.dtype.name]
    values = (array.view(np.uint16) if dtype == "DT_HALF" else array).ravel().tolist()
    shape = _shape(array.shape) if array.ndim else None
    return _protos.TensorProto(dtype=dtype, tensor_shape=shape, **{field: values})


def _string(data: bytes, sizes: Sequence[int]) -> Any:
    return _protos.TensorProto(dtype="DT_STRING", string_val=[data], tensor_shape=_shape(sizes))


def _number(tag: str, value: Any) -> float:
    array = as_array(value)
    if array.size != 1:
        raise ValueError(f"{tag!r} must be one number, but has the shape {list(array.shape)}")
    return float(array.item())


def scalar(
    name: str,
    tensor: Any,
    collections: object = None,
    new_style: bool = False,
    double_precision: bool = False,
) -> Any:
    """One number. Only the `new_style`, which is a tensor, can have double precision."""
    value = _number(name, tensor)
    if not new_style:
        return _summary(name, simple_value=value)
    array = np.array(value, np.float64 if double_precision else np.float32)
    return _for_plugin("scalars", name, tensor=_tensor(array))


def tensor_proto(tag: str, tensor: Any) -> Any:
    """A whole tensor."""
    return _for_plugin("tensor", tag, tensor=_tensor(as_array(tensor)))


def text(tag: str, text: str) -> Any:
    """Markdown."""
    return _for_plugin("text", f"{tag}/text_summary", tensor=_string(text.encode(), [1]))


def histogram_raw(
    name: str,
    min: Any,
    max: Any,
    num: Any,
    sum: Any,
    sum_squares: Any,
    bucket_limits: Any,
    bucket_counts: Any,
) -> Any:
    """A histogram that is counted already. Each bucket's limit is its upper edge."""
    limits, counts = (as_array(each).tolist() for each in (bucket_limits, bucket_counts))
    if len(limits) != len(counts):
        raise ValueError(f"{name!r} has {len(limits)} bucket limits, but {len(counts)} counts")
    totals = {"min": min, "max": max, "num": num, "sum": sum, "sum_squares": sum_squares}
    fields = {key: _number(key, value) for key, value in totals.items()}
    return _summary(name, histo={**fields, "bucket_limit": limits, "bucket": counts})


def histogram(name: str, values: Any, bins: Any, max_bins: int | None = None) -> Any:
    """`bins` is as for numpy.histogram. Neighbours are merged to get down to about `max_bins`."""
    values = as_array(values).astype(np.float64).ravel()
    counts, edges = np.histogram(values, bins if isinstance(bins, str) else as_array(bins))
    if max_bins is not None and len(counts) > max_bins:
        starts = np.arange(0, len(counts), len(counts) // max_bins)
        counts, edges = np.add.reduceat(counts, starts), np.append(edges[starts], edges[-1])
    used = np.flatnonzero(counts)
    if not used.size:
        raise ValueError(f"the histogram {name!r} is empty: it has no finite value in any bin")
    first, end = used[0], used[-1] + 1
    totals = values.min(), values.max(), values.size, values.sum(), values @ values
    # An empty bucket in front gives the first one its lower edge.
    return histogram_raw(name, *totals, edges[first : end + 1], np.append(0, counts[first:end]))


def _picture(images: Any, dataformats: str) -> Any:
    pixels = _media.as_pixels(images, dataformats)
    return _media.picture_of(_media.tiled(pixels, min(len(pixels), _IMAGES_IN_A_ROW)))


def _image(tag: str, picture: Any, rescale: float = 1, **encoding: Any) -> Any:
    fields = {"height": picture.height, "width": picture.width, "colorspace": len(picture.mode)}
    if rescale != 1:
        picture = picture.resize([int(side * rescale) for side in picture.size])
    return _summary(
        tag, image=fields | {"encoded_image_string": _media.encoded(picture, **encoding)}
    )


def image(tag: str, tensor: Any, rescale: float = 1, dataformats: str = "NCHW") -> Any:
    """One image, or a batch as a grid. Values of any dtype but uint8 run from 0 to 1."""
    return _image(tag, _picture(tensor, dataformats), rescale)


def image_boxes(
    tag: str,
    tensor_image: Any,
    tensor_boxes: Any,
    rescale: float = 1,
    dataformats: str = "CHW",
    labels: Sequence[str] | None = None,
) -> Any:
    """An image with boxes on it, each given as left, top, right and bottom."""
    picture = _picture(tensor_image, dataformats)
    _media.draw_boxes(picture, as_array(tensor_boxes).reshape(-1, 4), labels)
    return _image(tag, picture, rescale)


def video(tag: str, tensor: Any, fps: float = 4) -> Any:
    """A batch of clips [N, T, C, H, W], side by side in an animated GIF."""
    clips = as_array(tensor)
    if clips.ndim != 5 or not clips.size:
        raise ValueError(f"the video {tag!r} must be [N, T, C, H, W], but is {list(clips.shape)}")
    columns = math.isqrt(len(clips) - 1) + 1
    moments = (_media.as_pixels(moment, "NCHW") for moment in clips.swapaxes(0, 1))
    first, *rest = (_media.picture_of(_media.tiled(each, columns)) for each in moments)
    options = {"save_all": True, "append_images": rest, "duration": 1000 / fps, "loop": 0}
    return _image(tag, first, 1, format="GIF", **options)


def audio(tag: str, tensor: Any, sample_rate: int = 44100) -> Any:
    """One channel, whose samples are clipped to [-1, 1]."""
    samples = np.atleast_1d(as_array(tensor).squeeze())
    if samples.ndim != 1:
        raise ValueError(f"the sound {tag!r} must have one channel, but is {list(samples.shape)}")
    fields = {"sample_rate": sample_rate, "num_channels": 1, "length_frames": len(samples)}
    wav = _media.wav_of(samples.astype(np.float64), sample_rate)
    return _summary(tag, audio=fields | {"encoded_audio_string": wav, "content_type": "audio/wav"})


def pr_curve_raw(
    tag: str,
    tp: Any,
    fp: Any,
    tn: Any,
    fn: Any,
    precision: Any,
    recall: Any,
    num_thresholds: int = 127,
    weights: object = None,
) -> Any:
    """A precision-recall curve from its six series, each with a value for every threshold."""
    series = as_array([tp, fp, tn, fn, precision, recall]).astype(np.float32)
    content = _protos.plugin_data("pr_curve", "pr_curve").PrCurvePluginData(
        num_thresholds=min(num_thresholds, _MOST_THRESHOLDS)
    )
    return _for_plugin("pr_curves", tag, content, tensor=_tensor(series))


def pr_curve(
    tag: str, labels: Any, predictions: Any, num_thresholds: int = 127, weights: Any = None
) -> Any:
    """The curve of probabilities against labels of 0 and 1, at evenly spaced thresholds."""
    count = min(num_thresholds, _MOST_THRESHOLDS)
    given = labels, predictions, 1.0 if weights is None else weights
    truth, scores, weight = (a.ravel() for a in np.broadcast_arrays(*map(as_array, given)))
    levels = np.floor(scores * (count - 1))
    counts = (levels >= 0) & (levels < count)

    def at_least_each_threshold(amounts: _media.Array) -> _media.Array:
        totals = np.bincount(levels[counts].astype(np.int64), amounts[counts], count)
        return totals[::-1].cumsum()[::-1]

    tp, fp = (at_least_each_threshold(part * weight) for part in (truth, 1.0 - truth))
    precision, recall = (tp / np.where(total > 0, total, 1) for total in (tp + fp, tp[0]))
    return pr_curve_raw(tag, tp, fp, fp[0] - fp, tp[0] - tp, precision, recall, count)


def custom_scalars(layout: Mapping[str, Mapping[str, Any]]) -> Any:
    """Charts by category and title: ["Multiline", tags], or ["Margin", [value, lower, upper]]."""

    def chart(title: str, kind: str, tags: Sequence[str]) -> dict[str, Any]:
        if kind != "Margin":
            return {"title": title, "multiline": {"tag": tags}}
        if len(tags) != 3:
            raise ValueError(f"the margin chart {title!r} takes three tags, but got {tags}")
        series = dict(zip(("value", "lower", "upper"), tags, strict=True))
        return {"title": title, "margin": {"series": [series]}}

    categories = [
        {"title": name, "chart": [chart(title, *each) for title, each in charts.items()]}
        for name, charts in layout.items()
    ]
    message = _protos.module("layout", "plugins.custom_scalar").Layout(category=categories)
    tensor = _string(message.SerializeToString(), [])
    return _for_plugin("custom_scalars", "custom_scalars__config__", tensor=tensor)


def mesh(
    tag: str, vertices: Any, colors: Any, faces: Any, config_dict: Mapping[str, Any] | None
) -> Any:
    """Point clouds or meshes. Each part that is given is [batch, count, 3]."""
    data = _protos.plugin_data("mesh", "mesh").MeshPluginData
    given = {"VERTEX": vertices, "FACE": faces, "COLOR": colors}
    parts = {kind: as_array(part) for kind, part in given.items() if part is not None}
    shared = {
        "name": tag,
        "components": sum(1 << getattr(data, kind) for kind in parts),
        "json_config": json.dumps(config_dict or {}, sort_keys=True),
    }
    whole = _protos.Summary()
    for kind, part in parts.items():
        if part.ndim != 3 or part.shape[2] != 3:
            raise ValueError(f"a part of a mesh is [batch, count, 3], but got {list(part.shape)}")
        content = data(content_type=kind, shape=part.shape, **shared)
        tensor = _tensor(part.astype(np.float32))
        whole.MergeFrom(_for_plugin("mesh", f"{tag}_{kind}", content, tensor=tensor))
    return whole


def _setting(name: str, value: Any) -> float | str:
    if not isinstance(value, str | int | float | Tensor | np.generic):
        raise ValueError(
            f"the hyperparameter {name!r} must be a number, a string or a tensor, but is a "
            f"{type(value).__name__}"
        )
    return value if isinstance(value, str) else _number(name, value)


def hparams(
    hparam_dict: Mapping[str, Any] | None = None,
    metric_dict: Mapping[str, Any] | None = None,
    hparam_domain_discrete: Mapping[str, Sequence[Any]] | None = None,
) -> tuple[Any, Any, Any]:
    """Three summaries: the experiment's columns, the start of this run with its values, its end."""
    if not isinstance(hparam_dict, Mapping) or not isinstance(metric_dict, Mapping):
        raise TypeError("hparams: hparam_dict and metric_dict must be dictionaries")
    domains = hparam_domain_discrete or {}
    data = _protos.plugin_data("hparams", "hparams").HParamsPluginData
    experiment = data(experiment={"metric_infos": [{"name": {"tag": k}} for k in metric_dict]})
    start = data(session_start_info={})
    for name, given in hparam_dict.items():
        if given is None:
            continue
        value = _setting(name, given)
        is_text = isinstance(value, str)
        kind = "DATA_TYPE_STRING" if is_text else "DATA_TYPE_FLOAT64"
        column = experiment.experiment.hparam_infos.add(name=name, type=kind)
        if name in domains:
            column.domain_discrete.extend([_setting(name, each) for each in domains[name]])
        field = "string_value" if is_text else "number_value"
        setattr(start.session_start_info.hparams[name], field, value)
    end = data(session_end_info={"status": "STATUS_SUCCESS"})
    return (
        _for_plugin("hparams", "_hparams_/experiment", experiment),
        _for_plugin("hparams", "_hparams_/session_start_info", start),
        _for_plugin("hparams", "_hparams_/session_end_info", end),
    )
