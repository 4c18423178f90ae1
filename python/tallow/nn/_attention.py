"""Multi-head attention: the projections and masks around the attention operator."""

from __future__ import annotations

import tallow
from tallow import _C, Tensor
from tallow._C._nn_functional import linear, pad, scaled_dot_product_attention
from tallow._overrides import overridable

__all__ = ["multi_head_attention_forward"]


def _as_numbers(mask: Tensor, name: str, dtype: tallow.dtype) -> Tensor:
    if mask.is_floating_point():
        return mask
    if mask.dtype != tallow.bool:
        raise AssertionError(f"{name} is {mask.dtype}, but must be bool or floating point")
    return tallow.zeros_like(mask, dtype=dtype).masked_fill(mask, -tallow.inf)


def _canonical_mask(
    mask: Tensor | None,
    mask_name: str,
    other_type: tallow.dtype | None,
    other_name: str,
    target_type: tallow.dtype,
    check_other: bool = True,
) -> Tensor | None:
    """A mask as numbers to add. Libraries' layers call this and the next by PyTorch's names."""
    return None if mask is None else _as_numbers(mask, mask_name, target_type)


def _none_or_dtype(input: Tensor | None) -> tallow.dtype | None:
    return None if input is None else input.dtype


def _additive(mask: Tensor, name: str, shapes: list[tuple[int, ...]], like: Tensor) -> Tensor:
    """A mask to add to the scores. In a bool one, True hides a key."""
    if mask.shape not in shapes:
        allowed = " or ".join(str(list(shape)) for shape in shapes)
        raise RuntimeError(f"multi-head attention: {name} {list(mask.shape)} must be {allowed}")
    return _as_numbers(mask, name, like.dtype)


def _joint_mask(
    attn_mask: Tensor | None, key_padding_mask: Tensor | None, queries: Tensor, keys: int
) -> Tensor | None:
    """One that broadcasts to [batch, heads, queries, keys]."""
    batch, heads, length, _ = queries.shape
    joint = None
    if attn_mask is not None:
        shapes: list[tuple[int, ...]] = [(length, keys), (batch * heads, length, keys)]
        joint = _additive(attn_mask, "attn_mask", shapes, queries)
        joint = joint.unflatten(0, (batch, heads)) if joint.dim() == 3 else joint
    if key_padding_mask is not None:
        padding = _additive(key_padding_mask, "key_padding_mask", [(batch, keys)], queries)
        joint = padding[:, None, None] if joint is None else joint + padding[:, None, None]
    return joint


def _heads(sequence: Tensor, count: int) -> Tensor:
    """[length, batch, features] as [batch, heads, length, features of a head]."""
    return sequence.unflatten(2, (count, sequence.size(2) // count)).permute(1, 2, 0, 3)


def _lengthened(heads: Tensor, learnt: Tensor | None, adds_zero: bool) -> Tensor:
    """Keys or values, followed by a learnt one and by one of zeros, if those are wanted."""
    if learnt is not None:
        last = _heads(learnt.reshape(1, 1, -1), heads.size(1)).expand(heads.size(0), -1, -1, -1)
        heads = tallow.cat([heads, last], 2)
    return pad(heads, (0, 0, 0, 1)) if adds_zero else heads


def _check_sequences(query: Tensor, key: Tensor, value: Tensor, features: int, heads: int) -> None:
    fit = (
        query.dim() == key.dim() == value.dim() in (2, 3)
        and key.shape[:-1] == value.shape[:-1]
        and query.shape[1:] == (*key.shape[1:-1], features)
    )
    if not fit or heads <= 0 or features % heads:
        raise AssertionError(
            f"multi-head attention: got query {list(query.shape)}, key {list(key.shape)} and value "
            f"{list(value.shape)}, but needs one batch, as many keys as values, and queries of "
            f"{features} features, which {heads} heads must divide"
        )


@overridable
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """`nn.MultiheadAttention` as a function of [length, batch, features], or of one sample.

    `static_k` and `static_v`, [batch * heads, length, features of a head], replace the projected
    keys and values. `is_causal` only describes `attn_mask`, which it needs.
    """
    _check_sequences(query, key, value, embed_dim_to_check, num_heads)
    if is_causal and attn_mask is None:
        raise RuntimeError("multi-head attention: is_causal describes attn_mask, which is None")
    is_batched = query.dim() == 3
    if not is_batched:
        query, key, value = query.unsqueeze(1), key.unsqueeze(1), value.unsqueeze(1)
        key_padding_mask = None if key_padding_mask is None else key_padding_mask.unsqueeze(0)

    if use_separate_proj_weight:
        weights = [w for w in (q_proj_weight, k_proj_weight, v_proj_weight) if w is not None]
    else:
        weights = [] if in_proj_weight is None else list(in_proj_weight.chunk(3))
    if len(weights) != 3:
        raise AssertionError("multi-head attention: needs weights for query, key and value")
    biases = [None] * 3 if in_proj_bias is None else in_proj_bias.chunk(3)
    projections = zip((query, key, value), weights, biases, strict=True)
    q, k, v = (_heads(linear(*each), num_heads) for each in projections)
    k = k if static_k is None else static_k.unflatten(0, q.shape[:2])
    v = v if static_v is None else static_v.unflatten(0, q.shape[:2])

    mask = _joint_mask(attn_mask, key_padding_mask, q, k.size(2))
    k, v = _lengthened(k, bias_k, add_zero_attn), _lengthened(v, bias_v, add_zero_attn)
    if mask is not None and mask.size(-1) != k.size(2):
        mask = pad(mask, (0, k.size(2) - mask.size(-1)))

    dropout_p, shares = dropout_p if training else 0.0, None
    if need_weights:
        shares = _C._attention_weights(q, k, mask, dropout_p)
        attended = shares @ v
        shares = shares.mean(1) if average_attn_weights else shares
    else:
        attended = scaled_dot_product_attention(q, k, v, mask, dropout_p)
    output = linear(attended.permute(2, 0, 1, 3).flatten(2), out_proj_weight, out_proj_bias)
    if is_batched:
        return output, shares
    return output.squeeze(1), None if shares is None else shares.squeeze(0)
