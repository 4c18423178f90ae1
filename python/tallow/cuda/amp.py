"""tallow.amp under its older names, which take no device."""

from typing import Any

from tallow import _types, amp
from tallow.amp import custom_bwd as custom_bwd
from tallow.amp import custom_fwd as custom_fwd


class autocast(amp.autocast):
    """`amp.autocast("cuda", ...)`."""

    def __init__(
        self, enabled: bool = True, dtype: _types.dtype = _types.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__("cuda", dtype, enabled, cache_enabled)


class GradScaler(amp.GradScaler):
    """`amp.GradScaler("cuda", ...)`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cuda", *args, **kwargs)
