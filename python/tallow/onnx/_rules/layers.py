"""Convolution, pooling, norms, products, resampling and recurrent layers."""

import string
from typing import Any

import tallow
from tallow import Tensor
from tallow._capture.graph import Value
from tallow.onnx._builder import Builder, Unsupported
from tallow.onnx._formulas.common import each
from tallow.onnx._rules.common import RULES, rule

# For each of ONNX's gates, its place among tallow's.
_RECURRENT = {"lstm": ("LSTM", (0, 3, 1, 2)), "gru": ("GRU", (1, 0, 2))}


def _kernel_of(weight: Value) -> list[int] | None:
    sizes = [size for size in weight.dims[2:] if isinstance(size, int)]
    return sizes if len(sizes) == weight.ndim - 2 else None


@rule("conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d")
def _convolution(b: Builder, input: Value, weight: Value, bias: Any, **options: Any) -> str:
    rank, kernel = input.ndim - 2, _kernel_of(weight)
    dilations, pads = each(options["dilation"], rank), each(options.get("padding", [0]), rank) * 2
    if options.get("padding_rule") == "same":
        if kernel is None:
            raise Unsupported('padding="same" needs a kernel of a fixed size')
        totals = [dilation * (size - 1) for dilation, size in zip(dilations, kernel, strict=True)]
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    extra, strides = each(options.get("output_padding", [0]), rank), each(options["stride"], rank)
    if any(amount >= stride for amount, stride in zip(extra, strides, strict=True)):
        raise Unsupported("ONNX needs output_padding to be less than the stride")
    return b.op(
        "ConvTranspose" if "transpose" in b.node.op else "Conv",
        *b.typed(input, weight, bias),
        dilations=dilations,
        group=options["groups"],
        kernel_shape=kernel,
        pads=pads,
        strides=strides,
        output_padding=extra if any(extra) else None,
    )


def _window(rank: int, options: dict[str, Any]) -> dict[str, Any]:
    kernel, pads = each(options["kernel_size"], rank), each(options["padding"], rank)
    strides = each(options["stride"] or kernel, rank)
    dilations = each(options.get("dilation", [1]), rank)
    window = {"kernel_shape": kernel, "strides": strides, "pads": pads * 2}
    if max(dilations) > 1:
        window["dilations"] = dilations
    if not options["ceil_mode"]:
        return window
    # Before opset 22, ONNX keeps a last window that starts in the padding. Padding the end just
    # enough, and rounding down, leaves it out.
    axes = list(zip(kernel, strides, pads, dilations, strict=True))
    if all(p + s - 1 <= d * (k - 1) for k, s, p, d in axes) and not options.get("pads_the_end"):
        return window | {"ceil_mode": 1}
    ends = [min(p + s - 1, d * (k - 1)) for k, s, p, d in axes]
    if any(end >= size for end, size in zip(ends, kernel, strict=True)):
        raise Unsupported("ONNX has no ceil_mode for this stride, padding and dilation")
    return window | {"pads": pads + ends}


@rule("""max_pool1d max_pool2d max_pool3d max_pool1d_with_indices max_pool2d_with_indices
    max_pool3d_with_indices""")
def _max_pool(b: Builder, input: Value, **options: Any) -> list[str]:
    window = _window(input.ndim - 2, options)
    results = b.ops("MaxPool", [b.get(input)], len(b.node.outputs), **window)
    if len(results) == 2:  # ONNX counts places from the start of the batch
        shape = b.shared("Shape", b.get(input))
        sizes = b.op("Slice", shape, b.vector([2]), b.vector([input.ndim]))
        results[1] = b.op("Mod", results[1], b.op("ReduceProd", sizes))
    return results


@rule("avg_pool1d avg_pool2d avg_pool3d")
def _average_pool(b: Builder, input: Value, excludes_padding: bool, **options: Any) -> str:
    if options.get("divisor_override"):
        raise Unsupported("ONNX has no divisor_override with ceil_mode")
    rank, [name] = input.ndim - 2, b.typed(input)
    counts_padding = not excludes_padding and any(options["padding"])
    if not (counts_padding and options["ceil_mode"]):
        window = _window(rank, options)
        return b.op("AveragePool", name, **window, count_include_pad=int(counts_padding))
    # The padding counts, but not what a last window reaches beyond it.
    window = _window(rank, options | {"pads_the_end": True})
    pads, ends = window["pads"][:rank], window["pads"][rank:]
    window["pads"] = [0] * rank + [end - pad for end, pad in zip(ends, pads, strict=True)]
    return b.op("AveragePool", b.op("Pad", name, b.vector([0, 0, *pads] * 2)), **window)


rule("adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d")(
    lambda b, input, output_size: b.op("GlobalAveragePool", *b.typed(input))
)

RULES |= {
    "instance_norm": lambda b, input, weight, bias, eps: b.op(
        "InstanceNormalization", *b.typed(input, weight, bias), epsilon=eps
    ),
    "layer_norm": lambda b, input, weight, bias, eps, **_: b.op(
        "LayerNormalization", *b.typed(input, weight, bias), axis=-weight.ndim, epsilon=eps
    ),
    "linear": lambda b, input, weight, bias: b.op("Gemm", *b.typed(input, weight, bias), transB=1),
    "matmul": lambda b, input, other: b.op("MatMul", *b.typed(input, other)),
}


@rule("batch_norm")
def _batch_norm(b: Builder, eps: float, training: bool, momentum: float, **args: Any) -> str:
    names = ("input", "weight", "bias", "running_mean", "running_var")
    inputs = b.typed(*(args[name] for name in names))
    settings = {"epsilon": eps, "momentum": 1.0 - momentum}
    if not training:
        return b.op("BatchNormalization", *inputs, **settings)
    # ONNX Runtime merges equal initializers, and then updates these in place. So it gets copies.
    inputs[3:] = [b.op("Max", statistic) for statistic in inputs[3:]]
    return b.ops("BatchNormalization", inputs, 3, training_mode=1, **settings)[0]


@rule("dropout")
def _dropout(b: Builder, input: Value, p: float, **_: Any) -> str:
    """ONNX Runtime removes a Dropout whose mask is unused, even in training mode."""
    settings = b.constant(p, tallow.float32), b.constant(True, tallow.bool)
    dropped, mask = b.ops("Dropout", [b.get(input), *settings], 2)
    return b.op("Where", mask, dropped, b.constant(0, b.dtype))


@rule("einsum")
def _einsum(b: Builder, equation: str, operands: list[Value]) -> str:
    """Runtimes differ on `...` and on an implicit result, so both are spelled out."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    pairs = list(zip(given.split(","), operands, strict=True))
    hidden = [x.ndim - len(term) + 3 if "..." in term else 0 for term, x in pairs]
    terms = [t.replace("...", spare[:n][::-1]) for (t, _), n in zip(pairs, hidden, strict=True)]
    if not arrow:
        result = "..." + "".join(sorted(x for x in given if x.isalpha() and given.count(x) == 1))
    result = result.replace("...", spare[: max(hidden)][::-1])
    sizes: dict[str, int] = {}
    for term, operand in zip(terms, operands, strict=True):
        if any(sizes.setdefault(x, n) != n for x, n in zip(term, operand.shape, strict=True)):
            raise Unsupported("ONNX does not broadcast its operands; expand them first")
    return b.op("Einsum", *b.typed(*operands), equation=f"{','.join(terms)}->{result}")


@rule("interpolate")
def _interpolate(
    b: Builder, input: Value, mode: str, align_corners: bool, antialias: bool, **sizes: Any
) -> str:
    attributes: dict[str, Any] = {"mode": "cubic" if mode == "bicubic" else "linear"}
    transform = "align_corners" if align_corners else "half_pixel"
    if mode == "nearest":
        attributes, transform = {"mode": "nearest", "nearest_mode": "floor"}, "asymmetric"
    elif mode == "nearest-exact":
        attributes = {"mode": "nearest", "nearest_mode": "round_prefer_ceil"}
    elif not b.dtype.is_floating_point:
        raise Unsupported("ONNX rounds interpolated integers differently; convert to float first")
    if antialias:
        b.require(18, "antialias")
        if align_corners:
            raise Unsupported("ONNX's antialias differs with align_corners")
        attributes |= {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}
    if "size" in sizes:
        if any(isinstance(size, Value) for size in input.dims[:2]):
            kept = b.shared("Slice", b.shared("Shape", b.get(input)), b.vector([0]), b.vector([2]))
            target = ["", b.shared("Concat", kept, b.vector(sizes["size"]), axis=0)]
        else:
            target = ["", b.vector([*input.shape[:2], *sizes["size"]])]
    else:
        target = [b.vector([1, 1, *sizes.values()], tallow.float32)]
    attributes["coordinate_transformation_mode"] = transform
    return b.op("Resize", *b.typed(input), "", *target, **attributes)


@rule("grid_sample")
def _grid_sample(b: Builder, input: Value, grid: Value, mode: str, **options: Any) -> str:
    b.require(16 if input.ndim == 4 else 20)
    return b.op(
        "GridSample",
        *b.typed(input, grid),
        mode=mode.removeprefix("bi") if b.opset >= 20 else mode,
        padding_mode=options["padding_mode"],
        align_corners=int(bool(options["align_corners"])),
    )


@rule("fold")
def _fold(b: Builder, input: Value, output_size: list[Any], kernel_size: Any, **window: Any) -> str:
    b.require(18)
    return b.op(
        "Col2Im",
        b.get(input),
        b.vector(each(output_size, 2)),
        b.vector(each(kernel_size, 2)),
        dilations=each(window["dilation"], 2),
        pads=each(window["padding"], 2) * 2,
        strides=each(window["stride"], 2),
    )


@rule("nms")
def _nms(b: Builder, boxes: Value, scores: Value, iou_threshold: float) -> str:
    kept = b.op(
        "NonMaxSuppression",
        b.op("Unsqueeze", b.get(boxes, tallow.float32), b.vector([0])),
        b.op("Unsqueeze", b.get(scores, tallow.float32), b.vector([0, 1])),
        b.vector([2**31 - 1]),
        b.vector([iou_threshold], tallow.float32),
    )
    return b.op("Gather", kept, b.constant(2), axis=1)


@rule("roi_align")
def _roi_align(b: Builder, input: Value, boxes: Value, output_size: Any, **options: Any) -> str:
    b.require(16)
    (height, width), [rows] = each(output_size, 2), b.typed(boxes)
    if isinstance(height, Value) or isinstance(width, Value):
        raise Unsupported("its output_size must be fixed")
    return b.op(
        "RoiAlign",
        b.get(input),
        b.op("Gather", rows, b.vector([1, 2, 3, 4]), axis=1),
        b.cast(b.op("Gather", rows, b.constant(0), axis=1), tallow.int64),
        coordinate_transformation_mode="half_pixel" if options["aligned"] else "output_half_pixel",
        output_height=height,
        output_width=width,
        sampling_ratio=max(options["sampling_ratio"], 0),
        spatial_scale=float(options["spatial_scale"]),
    )


@rule("deform_conv2d")
def _deform_conv(
    b: Builder, input: Value, offset: Value, weight: Value, bias: Any, mask: Any, **options: Any
) -> str:
    b.require(19)
    return b.op(
        "DeformConv",
        *b.typed(input, weight, offset, bias, mask),
        dilations=each(options["dilation"], 2),
        group=input.shape[1] // weight.shape[1],
        offset_group=offset.shape[1] // (2 * weight.shape[2] * weight.shape[3]),
        pads=each(options["padding"], 2) * 2,
        strides=each(options["stride"], 2),
    )


@rule("rnn")
def _rnn(
    b: Builder, mode: str, input: Value, hx: list[Value], params: list[Value], **options: Any
) -> list[str]:
    directions = 2 if options.get("bidirectional") else 1
    count = len(params) // directions
    if options.get("batch_sizes") is not None:
        raise Unsupported("a packed sequence has no ONNX form; pass the padded one")
    if count % 2:
        raise Unsupported("ONNX's LSTM has no proj_size")
    if any(param.tensor is None for param in params):
        raise Unsupported("its weights must be constants")
    op_type, gates = _RECURRENT.get(mode, ("RNN", (0,)))

    def stacked(first: int, name: str, parts: int = 1) -> str:
        def reordered(tensor: Any) -> list[Tensor]:
            return [tensor.detach().chunk(len(gates))[gate] for gate in gates]

        groups = (params[start + first :][:parts] for start in range(0, len(params), count))
        rows = [tallow.cat([x for p in group for x in reordered(p.tensor)]) for group in groups]
        stem = params[first].name.replace("_ih_", "_").replace("_hh_", "_")
        return b.weight(tallow.stack(rows).to(b.dtype), stem and f"{stem}.{name}")

    weights = [stacked(0, "W"), stacked(1, "R"), stacked(2, "B", 2) if count == 4 else ""]
    output, *states = b.ops(
        op_type,
        [*b.typed(input), *weights, "", *b.typed(*hx)],
        len(b.node.outputs),
        hidden_size=params[1].shape[1],
        direction="bidirectional"
        if directions == 2
        else "reverse"
        if options.get("reverse")
        else None,
        linear_before_reset=1 if mode == "gru" else None,
        activations=["Relu"] * directions if mode == "rnn_relu" else None,
    )
    by_step = b.op("Transpose", output, perm=[0, 2, 1, 3])
    return [b.op("Reshape", by_step, b.vector([0, 0, b.result.shape[2]])), *states]
