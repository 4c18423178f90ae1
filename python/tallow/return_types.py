"""The named tuples that operators return, such as `max` with its `values` and `indices`."""

from typing import TYPE_CHECKING, Any

from tallow import _C

globals().update({each.__name__: each for each in _C._result_classes()})

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
