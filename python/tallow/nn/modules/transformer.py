"""Transformer encoders and decoders, as in the heads of detectors."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import tallow
from tallow import Tensor
from tallow.nn import functional as F
from tallow.nn import init
from tallow.nn._attention import _canonical_mask
from tallow.nn.modules._shared import Device, DType
from tallow.nn.modules.activation import GELU, MultiheadAttention, ReLU
from tallow.nn.modules.container import ModuleList
from tallow.nn.modules.dropout import Dropout
from tallow.nn.modules.linear import Linear
from tallow.nn.modules.module import Module
from tallow.nn.modules.normalization import LayerNorm

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]

Activation = str | Callable[[Tensor], Tensor]

# Libraries import these four functions by PyTorch's names.


def _get_activation_fn(activation: str) -> Callable[[Tensor], Tensor]:
    if activation not in ("relu", "gelu"):
        raise RuntimeError(f"{activation=} must be 'relu', 'gelu' or a function")
    return F.relu if activation == "relu" else F.gelu


def _get_clones(module: Module, N: int) -> ModuleList:
    return ModuleList(copy.deepcopy(module) for _ in range(N))


def _generate_square_subsequent_mask(sz: int, device: Device = None, dtype: DType = None) -> Tensor:
    return tallow.full((sz, sz), -tallow.inf, device=device, dtype=dtype).triu(1)


def _detect_is_causal_mask(
    mask: Tensor | None, is_causal: bool | None = None, size: int | None = None
) -> bool:
    if is_causal is not None or mask is None:
        return bool(is_causal)
    size = mask.size(-2) if size is None else size
    return tallow.equal(mask, _generate_square_subsequent_mask(size, mask.device, mask.dtype))


def _causal_hint(layers: ModuleList, mask: Tensor | None, given: bool | None) -> bool:
    """These layers apply the mask whatever the hint, so only for others are its values read."""
    known = TransformerEncoderLayer, TransformerDecoderLayer
    if all(
        type(layer) in known and type(layer.self_attn) is MultiheadAttention for layer in layers
    ):
        return bool(given)
    return _detect_is_causal_mask(mask, given)


def _additive_masks(src: Tensor, *masks: Tensor | None) -> list[Tensor | None]:
    return [_canonical_mask(mask, "a mask", None, "", src.dtype) for mask in masks]


def _add_sublayers(
    layer: Module,
    attentions: tuple[str, ...],
    sizes: tuple[int, int, int],
    dropout: float,
    activation: Activation,
    eps: float,
    batch_first: bool,
    bias: bool,
    **placement: Any,
) -> None:
    """The attentions and the feed-forward network, then a norm and a dropout for each."""
    features, heads, inner = sizes
    for name in attentions:
        options = {"batch_first": batch_first, **placement}
        setattr(layer, name, MultiheadAttention(features, heads, dropout, bias, **options))
    layer.linear1 = Linear(features, inner, bias, **placement)
    layer.dropout = Dropout(dropout)
    layer.linear2 = Linear(inner, features, bias, **placement)
    blocks = range(1, len(attentions) + 2)
    for block in blocks:
        setattr(layer, f"norm{block}", LayerNorm(features, eps, bias=bias, **placement))
    for block in blocks:
        setattr(layer, f"dropout{block}", Dropout(dropout))
    layer.activation = _get_activation_fn(activation) if isinstance(activation, str) else activation


def _attend(
    attention: Module,
    x: Tensor,
    source: Tensor,
    mask: Tensor | None,
    padding: Tensor | None,
    is_causal: bool,
) -> Tensor:
    masks = {"attn_mask": mask, "key_padding_mask": padding, "is_causal": is_causal}
    attended: Tensor = attention(x, source, source, need_weights=False, **masks)[0]
    return attended


def _feed_forward(layer: Module, x: Tensor) -> Any:
    return layer.linear2(layer.dropout(layer.activation(layer.linear1(x))))


def _residual(
    layer: Module, norm: Module, x: Tensor, block: Callable[..., Tensor], *args: Any
) -> Tensor:
    y: Tensor = x + block(norm(x), *args) if layer.norm_first else norm(x + block(x, *args))
    return y


def _restore_activation(layer: Module) -> None:
    """The oldest pickles have none."""
    if not hasattr(layer, "activation"):
        layer.activation = F.relu


class TransformerEncoderLayer(Module):
    """Self-attention and a feed-forward network, each in a residual block with a layer norm.

    The norm follows the sum, or with `norm_first` precedes the block. Sequences and masks are as in
    MultiheadAttention.
    """

    _tl_later_attributes = {"norm_first": False}

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        options = dropout, activation, layer_norm_eps, batch_first, bias
        sizes = d_model, nhead, dim_feedforward
        _add_sublayers(self, ("self_attn",), sizes, *options, device=device, dtype=dtype)
        self.norm_first = norm_first
        is_relu = self.activation is F.relu or isinstance(self.activation, ReLU)
        is_gelu = self.activation is F.gelu or isinstance(self.activation, GELU)
        self.activation_relu_or_gelu = 1 if is_relu else 2 if is_gelu else 0

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        _restore_activation(self)

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        """`is_causal` only describes `src_mask`, which it needs."""
        masks = _additive_masks(src, src_mask, src_key_padding_mask)
        x = _residual(self, self.norm1, src, self._sa_block, *masks, is_causal)
        return _residual(self, self.norm2, x, self._ff_block)

    # Subclasses written for PyTorch call and override the blocks.

    def _sa_block(
        self,
        x: Tensor,
        attn_mask: Tensor | None,
        key_padding_mask: Tensor | None,
        is_causal: bool = False,
    ) -> Any:
        return self.dropout1(_attend(self.self_attn, x, x, attn_mask, key_padding_mask, is_causal))

    def _ff_block(self, x: Tensor) -> Any:
        return self.dropout2(_feed_forward(self, x))


class TransformerDecoderLayer(Module):
    """An encoder layer with a third block, between its two, that attends to an encoder's output."""

    _tl_later_attributes = {"norm_first": False}

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        options = dropout, activation, layer_norm_eps, batch_first, bias
        attentions, sizes = ("self_attn", "multihead_attn"), (d_model, nhead, dim_feedforward)
        _add_sublayers(self, attentions, sizes, *options, device=device, dtype=dtype)
        self.norm_first = norm_first

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        _restore_activation(self)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        """The `tgt_` arguments are for self-attention, and the `memory_` ones for the other."""
        own = tgt_mask, tgt_key_padding_mask, tgt_is_causal
        across = memory, memory_mask, memory_key_padding_mask, memory_is_causal
        x = _residual(self, self.norm1, tgt, self._sa_block, *own)
        x = _residual(self, self.norm2, x, self._mha_block, *across)
        return _residual(self, self.norm3, x, self._ff_block)

    def _sa_block(
        self,
        x: Tensor,
        attn_mask: Tensor | None,
        key_padding_mask: Tensor | None,
        is_causal: bool = False,
    ) -> Any:
        return self.dropout1(_attend(self.self_attn, x, x, attn_mask, key_padding_mask, is_causal))

    def _mha_block(
        self,
        x: Tensor,
        mem: Tensor,
        attn_mask: Tensor | None,
        key_padding_mask: Tensor | None,
        is_causal: bool = False,
    ) -> Any:
        masks = attn_mask, key_padding_mask, is_causal
        return self.dropout2(_attend(self.multihead_attn, x, mem, *masks))

    def _ff_block(self, x: Tensor) -> Any:
        return self.dropout3(_feed_forward(self, x))


def _can_skip_padding(layer: Module) -> bool:
    """Whether PyTorch can run such layers on the sequences without their padding."""
    if not isinstance(layer, TransformerEncoderLayer):
        return False
    attention = layer.self_attn
    return bool(
        getattr(attention, "batch_first", False)
        and getattr(attention, "_qkv_same_embed_dim", False)
        and attention.in_proj_bias is not None
        and attention.num_heads % 2 == 0
        and layer.activation_relu_or_gelu
        and not layer.norm_first
        and layer.norm1.eps == layer.norm2.eps
    )


class TransformerEncoder(Module):
    """`num_layers` copies of `encoder_layer`, which start with its weights, and then `norm`.

    Where PyTorch's inference skips the padding at the ends of sequences, that is zero before `norm`
    here too. `enable_nested_tensor=False` keeps the values that training gives it.
    """

    _tl_later_attributes = {"use_nested_tensor": False, "mask_check": True}

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__()
        self.layers = _get_clones(encoder_layer, num_layers)
        self.num_layers, self.norm = num_layers, norm
        self.enable_nested_tensor, self.mask_check = enable_nested_tensor, mask_check
        self.use_nested_tensor = enable_nested_tensor and _can_skip_padding(encoder_layer)

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        """Every layer gets the same masks."""
        mask, padding = _additive_masks(src, mask, src_key_padding_mask)
        hint = _causal_hint(self.layers, mask, is_causal)
        x = src
        for layer in self.layers:
            x = layer(x, src_mask=mask, src_key_padding_mask=padding, is_causal=hint)
        if padding is not None and mask is None and self._tl_skips_padding(src):
            is_padding = padding.exp() == 0  # minus infinity, or a number that stands for it
            is_at_ends = (is_padding[:, 1:] >= is_padding[:, :-1]).all()
            x = x.masked_fill((is_padding & is_at_ends).unsqueeze(2), 0)
        y: Tensor = x if self.norm is None else self.norm(x)
        return y

    def _tl_skips_padding(self, src: Tensor) -> bool:
        if not (self.use_nested_tensor and src.dim() == 3 and len(self.layers)):
            return False
        if not tallow.backends.mha.get_fastpath_enabled():
            return False
        first = self.layers[0]
        operands = src, *first.parameters()
        records = tallow.is_grad_enabled() and any(each.requires_grad for each in operands)
        return not (first.training or records or tallow.is_autocast_enabled("cuda"))


class TransformerDecoder(Module):
    """`num_layers` copies of `decoder_layer`, which start with its weights, and then `norm`."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__()
        self.layers = _get_clones(decoder_layer, num_layers)
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        """Every layer gets the same memory and masks."""
        masks = {
            "tgt_mask": tgt_mask,
            "memory_mask": memory_mask,
            "tgt_key_padding_mask": tgt_key_padding_mask,
            "memory_key_padding_mask": memory_key_padding_mask,
            "tgt_is_causal": _causal_hint(self.layers, tgt_mask, tgt_is_causal),
            "memory_is_causal": memory_is_causal,
        }
        x = tgt
        for layer in self.layers:
            x = layer(x, memory, **masks)
        y: Tensor = x if self.norm is None else self.norm(x)
        return y


class Transformer(Module):
    """An encoder for `src`, and a decoder for `tgt` that attends to it. Each ends in a norm."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = F.relu,
        custom_encoder: Any = None,
        custom_decoder: Any = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        options = d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps, batch_first

        def stack(custom: Any, kind: type, layer: type, count: int) -> Any:
            if custom is not None:
                return custom
            norm = LayerNorm(d_model, layer_norm_eps, bias=bias, device=device, dtype=dtype)
            return kind(layer(*options, norm_first, bias, device, dtype), count, norm)

        encoding = TransformerEncoder, TransformerEncoderLayer, num_encoder_layers
        decoding = TransformerDecoder, TransformerDecoderLayer, num_decoder_layers
        self.encoder = stack(custom_encoder, *encoding)
        self.decoder = stack(custom_decoder, *decoding)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for matrix in (each for each in self.parameters() if each.dim() > 1):
            init.xavier_uniform_(matrix)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        """The decoder's output, which has the shape of `tgt`. The memory is the encoder's."""
        batch_dim = 0 if self.batch_first else 1
        is_one_batch = src.dim() != 3 or src.size(batch_dim) == tgt.size(batch_dim)
        if not (is_one_batch and src.size(-1) == tgt.size(-1) == self.d_model):
            raise RuntimeError(
                f"Transformer: src {list(src.shape)} and tgt {list(tgt.shape)} must have one batch "
                f"size and d_model={self.d_model} features"
            )
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: Device = None, dtype: DType = None
    ) -> Tensor:
        """The causal mask [sz, sz]: minus infinity above the diagonal, and zero elsewhere."""
        return _generate_square_subsequent_mask(sz, device, dtype)
