"""What `compile` makes of a module."""

from collections.abc import Mapping
from typing import Any

from tallow import compiler
from tallow.nn._state import COMPILED_PREFIX, _IncompatibleKeys
from tallow.nn.modules.module import Module


class OptimizedModule(Module):
    """Calls `_orig_mod`, its one child, and reads, sets and deletes attributes there."""

    _orig_mod: Any

    def __init__(self, mod: Module, dynamo_ctx: object = None) -> None:
        super().__init__()
        del vars(self)["training"]
        self._modules["_orig_mod"] = mod

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._orig_mod(*args, **kwargs)

    @staticmethod
    def dynamo_ctx(function: Any) -> Any:
        """Compiles a function as the module was, so not at all. Lightning gives it its steps."""
        return function

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Also takes the state of the module within, whose keys lack the prefix."""
        keys = state_dict if isinstance(state_dict, Mapping) else ()
        if keys and not any(key.startswith(COMPILED_PREFIX) for key in keys):
            options = {"strict": strict} | ({"assign": True} if assign else {})
            found: _IncompatibleKeys = self._orig_mod.load_state_dict(state_dict, **options)
            return found
        return super().load_state_dict(state_dict, strict, assign)

    def __getattr__(self, name: str) -> Any:
        # A special method of the module's, such as __deepcopy__, would lose the wrapper.
        if name == "_orig_mod" or name.startswith("__"):
            return super().__getattr__(name)
        return getattr(self._orig_mod, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if _is_own(self, name):
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        if _is_own(self, name):
            super().__delattr__(name)
        else:
            delattr(self._orig_mod, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self._orig_mod)})

    def __bool__(self) -> bool:
        return bool(self._orig_mod)

    def __len__(self) -> int:
        return len(self._orig_mod)

    def __getitem__(self, key: Any) -> Any:
        return self._orig_mod[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return compiler.compile, (self._orig_mod,)


def _is_own(wrapper: OptimizedModule, name: str) -> bool:
    return name == "_orig_mod" or name in vars(wrapper) or hasattr(type(wrapper), name)
