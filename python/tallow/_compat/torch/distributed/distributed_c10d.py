"""The private function by which libraries get the default group."""

from tallow.distributed import ProcessGroup, _groups


def _get_default_group() -> ProcessGroup:
    return _groups.resolve(None)
