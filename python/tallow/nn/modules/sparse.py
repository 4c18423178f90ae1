"""Embeddings. PyTorch's file has this name for their sparse gradients, which tallow lacks."""

from __future__ import annotations

from typing import Self

import tallow
from tallow import Tensor
from tallow.nn import functional as F
from tallow.nn import init
from tallow.nn.modules._shared import Device, DType, settings
from tallow.nn.modules.module import Module
from tallow.nn.parameter import Parameter

__all__ = ["Embedding"]


class Embedding(Module):
    """A table with a vector for each integer. Row `padding_idx` starts at zero, and stays."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        shape = (num_embeddings, embedding_dim)
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise AssertionError(
                f"Embedding: padding_idx={padding_idx} is out of range for {num_embeddings} rows"
            )
        if _weight is not None and _weight.shape != shape:
            raise AssertionError(f"Embedding: weight {list(_weight.shape)} must be {list(shape)}")
        self.num_embeddings, self.embedding_dim = shape
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        if _weight is None:
            self.weight = Parameter(tallow.empty(shape, device=device, dtype=dtype), not _freeze)
            self.reset_parameters()
        else:
            self.weight = Parameter(_weight, not _freeze)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """Uses the memory of a matrix."""
        if embeddings.dim() != 2:
            raise AssertionError(f"Embedding: embeddings {list(embeddings.shape)} must be a matrix")
        rows, columns = embeddings.shape
        options = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        return cls(rows, columns, *options, _weight=embeddings, _freeze=freeze)

    def reset_parameters(self) -> None:
        """Draws the rows afresh from the standard normal."""
        init.normal_(self.weight)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            with tallow.no_grad():
                self.weight[self.padding_idx].zero_()

    def forward(self, input: Tensor) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse
        return F.embedding(input, self.weight, self.padding_idx, *options)

    def extra_repr(self) -> str:
        defaults = {
            "padding_idx": None,
            "max_norm": None,
            "norm_type": 2,
            "scale_grad_by_freq": False,
            "sparse": False,
        }
        unusual = [
            settings(self, name) for name, usual in defaults.items() if getattr(self, name) != usual
        ]
        return ", ".join([str(self.num_embeddings), str(self.embedding_dim), *unusual])
