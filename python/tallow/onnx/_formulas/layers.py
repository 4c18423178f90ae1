"""Convolution, normalisation, attention and recurrent layers."""

import functools
import math
from typing import Any

import tallow
from tallow import _C, Tensor
from tallow._capture.recorder import pausing
from tallow.nn import functional as F
from tallow.onnx._formulas.common import call, each, formula, is_known, opset, positions
from tallow.onnx._formulas.pooling import batched
from tallow.onnx._formulas.shapes import windows

for _rank in (1, 2, 3):
    for _op in (f"conv{_rank}d", f"conv_transpose{_rank}d"):
        formula(_op)(functools.partial(batched, _op, _rank))


def _affine(input: Tensor, weight: Tensor | None, bias: Tensor | None, trailing: int) -> Tensor:
    key = (..., *[None] * trailing)
    input = input if weight is None else input * weight[key]
    return input if bias is None else input + bias[key]


def _standardised(input: Tensor, axes: list[int], eps: float) -> Tensor:
    centred = input - input.mean(axes, True)
    return centred / ((centred * centred).mean(axes, True) + eps).sqrt()


def _completed(input: Tensor, size: Any, weight: Any, bias: Any) -> dict[str, Tensor]:
    """ONNX's norms always scale and shift."""
    return {
        "weight": input.new_ones(size) if weight is None else weight,
        "bias": input.new_zeros(size) if bias is None else bias,
    }


@formula("batch_norm counted_batch_norm")
def _batch_norm(
    input: Tensor, weight: Any, bias: Any, eps: float, training: bool = True, **state: Any
) -> Any:
    if training and (state["running_mean"] is None or opset() < 14):
        plain = _standardised(input, [0, *range(2, input.ndim)], eps)
        return _affine(plain, weight, bias, input.ndim - 2)
    args = state | _completed(input, state["running_mean"].shape, weight, bias)
    args |= {"input": input, "eps": eps, "training": training}
    if not training:
        return call("batch_norm", **args, is_simple=True)

    def without_updating() -> Tensor:
        return F.batch_norm(input, None, None, weight, bias, True, eps=eps)

    decomposer = _C._active_tracer()
    with pausing():
        return decomposer.apply("batch_norm", args, without_updating, is_simple=True)


@formula("instance_norm")
def _instance_norm(
    input: Tensor, weight: Any, bias: Any, eps: float, use_input_stats: bool, **state: Any
) -> Any:
    if not use_input_stats:
        return _batch_norm(input, weight, bias, eps, False, **state)
    affine = _completed(input, input.size(1), weight, bias)
    return call("instance_norm", input=input, eps=eps, **affine, is_simple=True)


@formula("group_norm")
def _group_norm(
    input: Tensor, num_groups: int, weight: Any, bias: Any, eps: float, **_: Any
) -> Any:
    grouped = input.reshape(input.size(0), num_groups, math.prod(input.shape[1:]) // num_groups)
    if is_known(grouped.size(2), 1):  # which instance_norm refuses
        plain = _standardised(grouped, [2], eps)
    else:
        plain = F.instance_norm(grouped, eps=eps)
    return _affine(plain.reshape(input.shape), weight, bias, input.ndim - 2)


@formula("layer_norm")
def _layer_norm(
    input: Tensor, normalized_shape: list[int], weight: Any, bias: Any, eps: float, **_: Any
) -> Any:
    axes = list(range(-len(normalized_shape), 0))
    if opset() < 17 or weight is None:
        return _affine(_standardised(input, axes, eps), weight, bias, 0)
    args = {"normalized_shape": list(weight.shape), "weight": weight, "bias": bias, "eps": eps}
    return call("layer_norm", input=input, **args, is_simple=True)


@formula("rms_norm")
def _rms_norm(input: Tensor, normalized_shape: list[int], weight: Any, eps: float | None) -> Tensor:
    wide = input.to(tallow.promote_types(input.dtype, tallow.float32))
    eps = tallow.finfo(wide.dtype).eps if eps is None else eps
    squares = (wide * wide).mean(list(range(-len(normalized_shape), 0)), True)
    return _affine(wide / (squares + eps).sqrt(), weight, None, 0).to(input.dtype)


@formula("local_response_norm")
def _local_response_norm(input: Tensor, size: int, alpha: float, beta: float, k: float) -> Tensor:
    squares = F.pad((input * input).flatten(2)[:, None], (0, 0, size // 2, (size - 1) // 2))
    return input / (k + alpha * F.avg_pool2d(squares, (size, 1), 1).reshape(input.shape)) ** beta


@formula("unfold")
def _unfold(input: Tensor, **window: list[int]) -> Tensor:
    kernel, dilation, padding, stride = (
        each(window[name], 2) for name in ("kernel_size", "dilation", "padding", "stride")
    )
    input = F.pad(input, (padding[1], padding[1], padding[0], padding[0]))
    for axis in range(2):
        input = windows(input, -2, kernel[axis], stride[axis], dilation[axis])
    return input.movedim((-2, -1), (-4, -3)).flatten(-2).flatten(-4, -2)


@formula("fold")
def _fold(input: Tensor, **window: Any) -> Any:
    return NotImplemented if input.ndim == 3 else call("fold", input=input[None], **window)[0]


@formula("attention_weights")
def _attention_weights(
    query: Tensor, key: Tensor, attn_mask: Any, dropout_p: float, is_causal: bool, scale: Any = None
) -> Tensor:
    scores = (query * (query.size(-1) ** -0.5 if scale is None else scale)) @ key.mT
    if is_causal:
        is_later = positions(key.size(-2), key) > positions(query.size(-2), key)[:, None]
        scores = scores.masked_fill(is_later, -math.inf)
    if attn_mask is None:
        return F.dropout(scores.softmax(-1), dropout_p)
    is_flags = attn_mask.dtype is tallow.bool
    scores = scores.masked_fill(~attn_mask, -math.inf) if is_flags else scores + attn_mask
    sees_nothing = scores.amax(-1, True) == -math.inf
    return F.dropout(scores.softmax(-1).masked_fill(sees_nothing, 0), dropout_p)


@formula("scaled_dot_product_attention")
def _attention(query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool, **options: Any) -> Any:
    if enable_gqa:
        key, value = (x.repeat_interleave(query.size(-3) // x.size(-3), -3) for x in (key, value))
    return _attention_weights(query, key, **options) @ value


@formula("rnn")
def _rnn(
    mode: str,
    input: Tensor,
    hx: list[Tensor],
    params: list[Tensor],
    batch_sizes: Tensor | None,
    num_layers: int,
    dropout: float,
    batch_first: bool,
    **options: bool,
) -> Any:
    """The rule takes one layer, with time first."""
    if batch_sizes is not None:
        return NotImplemented
    directions, count = 1 + options["bidirectional"], len(params) // num_layers
    output, finals = input.transpose(0, 1) if batch_first else input, []
    for layer in range(num_layers):
        output, *final = call(
            "rnn",
            mode=mode,
            input=F.dropout(output, dropout if layer else 0),
            hx=[state[layer * directions : (layer + 1) * directions] for state in hx],
            params=params[layer * count : (layer + 1) * count],
            **options,
            is_simple=True,
        )
        finals.append(final)
    states = [tallow.cat(parts) for parts in zip(*finals, strict=True)]
    return output.transpose(0, 1) if batch_first else output, *states


@formula("rnn_cell")
def _rnn_cell(mode: str, input: Tensor, hx: list[Tensor], params: list[Tensor]) -> Any:
    states = [state[None] for state in hx]
    _, *finals = call("rnn", mode=mode, input=input[None], hx=states, params=params, is_simple=True)
    return tuple(state[0] for state in finals)
