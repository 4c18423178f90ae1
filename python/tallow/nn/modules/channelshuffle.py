"""Mixing groups of channels."""

from __future__ import annotations

from tallow import Tensor
from tallow.nn import functional as F
from tallow.nn.modules._shared import settings
from tallow.nn.modules.module import Module

__all__ = ["ChannelShuffle"]


class ChannelShuffle(Module):
    """Interleaves `groups` runs of channels."""

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, input: Tensor) -> Tensor:
        return F.channel_shuffle(input, self.groups)

    def extra_repr(self) -> str:
        return settings(self, "groups")
