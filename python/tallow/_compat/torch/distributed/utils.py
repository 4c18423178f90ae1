"""The private function by which libraries give every rank the same model."""

import itertools
from collections.abc import Container

from tallow import distributed, nn


def _sync_module_states(
    module: nn.Module,
    process_group: distributed.ProcessGroup,
    broadcast_bucket_size: int,
    src: int,
    params_and_buffers_to_ignore: Container[str],
    broadcast_buffers: bool = True,
) -> None:
    buffers = module.named_buffers() if broadcast_buffers else ()
    for name, tensor in itertools.chain(module.named_parameters(), buffers):
        if name not in params_and_buffers_to_ignore:
            distributed.broadcast(tensor.detach(), group=process_group, group_src=src)
