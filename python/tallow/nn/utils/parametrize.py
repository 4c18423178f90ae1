"""Computing a module's tensor from others, through modules, each time it is read."""

import contextlib
import copyreg
import operator
import threading
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import tallow
from tallow import Tensor
from tallow.nn.modules.container import ModuleDict, ModuleList
from tallow.nn.modules.module import Module
from tallow.nn.parameter import Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "type_before_parametrizations",
]

M = TypeVar("M", bound=Module)


class _Cache(threading.local):
    values: dict["ParametrizationList", Tensor] | None = None


_cache = _Cache()


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Inside the block, this thread computes each parametrized tensor only once."""
    outer = _cache.values
    _cache.values = {} if outer is None else outer
    try:
        yield
    finally:
        _cache.values = outer


def _check_alike(what: str, got: object, model: Tensor) -> None:
    def describe(value: object) -> str:
        if isinstance(value, Tensor):
            return f"{value.dtype} {list(value.shape)}"
        return type(value).__name__

    if describe(got) != describe(model):
        raise ValueError(
            f"{what} gave {describe(got)} in place of {describe(model)}, which needs unsafe=True"
        )


def _inverse_if_any(module: Module, value: Any) -> Any:
    with contextlib.suppress(NotImplementedError), tallow.no_grad():
        return module.right_inverse(value) if hasattr(module, "right_inverse") else value
    return value


def _keep(owner: Module, name: str, tensor: Tensor) -> None:
    register = owner.register_parameter if isinstance(tensor, Parameter) else owner.register_buffer
    register(name, tensor)  # type: ignore[arg-type]


class ParametrizationList(ModuleList):
    """The modules that compute one tensor, and what they start from.

    That is `original`, or `original0`, `original1` and so on if `right_inverse` gives several.
    """

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not modules:
            raise ValueError("a ParametrizationList needs at least one module")
        super().__init__(modules)
        before, start = original.detach(), original
        for module in reversed(modules):
            start = _inverse_if_any(module, start)
        starts = [start] if isinstance(start, Tensor) else start
        if not isinstance(starts, Sequence) or not all(isinstance(s, Tensor) for s in starts):
            raise ValueError(f"right_inverse gives a tensor or several, not {type(start).__name__}")
        self.unsafe, self.is_tensor, self.ntensors = unsafe, isinstance(start, Tensor), len(starts)
        if not unsafe:
            _check_alike("the parametrization", self._tl_applied_to(starts), before)

        if self.is_tensor:
            # The same object stays, so that an optimiser that has it goes on training it.
            original.data = start.detach()
            starts = [original]
        elif isinstance(original, Parameter):
            starts = [Parameter(each.detach(), original.requires_grad) for each in starts]
        for name, tensor in zip(self._tl_names(), starts, strict=True):
            _keep(self, name, tensor)

    def _tl_names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{i}" for i in range(self.ntensors)]

    def _tl_applied_to(self, starts: Sequence[Tensor]) -> Tensor:
        for module in self:
            starts = [module(*starts)]
        return starts[0]

    def forward(self) -> Tensor:
        return self._tl_applied_to([getattr(self, name) for name in self._tl_names()])

    def right_inverse(self, value: Tensor) -> None:
        """Sets the originals so that the tensor becomes `value`, or comes as near as it can."""
        with tallow.no_grad():
            for module in reversed(list(self)):
                if not hasattr(module, "right_inverse"):
                    raise RuntimeError(f"cannot assign: {module._get_name()} has no right_inverse")
                value = module.right_inverse(value)
        starts = [value] if isinstance(value, Tensor) else list(value)
        originals = [getattr(self, name) for name in self._tl_names()]
        given, needed = ([each.dtype for each in tensors] for tensors in (starts, originals))
        if given != needed:
            raise ValueError(
                f"right_inverse gave tensors of {given}, but the originals are {needed}"
            )
        for original, start in zip(originals, starts, strict=True):
            original.data = start.detach()


def _computed(name: str) -> property:
    def get(module: Module) -> Tensor:
        chain, values = module.parametrizations[name], _cache.values
        if values is None:
            values = {}
        if chain not in values:
            values[chain] = chain()
        return values[chain]

    return property(get, lambda module, value: module.parametrizations[name].right_inverse(value))


class _Call:
    """Is pickled and deep-copied as the result of a call."""

    def __init__(self, function: object, *arguments: object) -> None:
        self._recipe = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe


def _inject_new_class(module: Module) -> None:
    """A property belongs to a class, so each parametrized module has a class to itself."""
    base: Any = type(module)

    def reduce(self: Module, protocol: Any) -> tuple[Any, ...]:
        """Makes the class again, by calls that PyTorch has too."""
        blank = _Call(vars(copyreg)["_reconstructor"], base, object, None)
        calls = [blank, _Call(_inject_new_class, blank)]
        calls += [_Call(_inject_property, blank, name) for name in self.parametrizations]
        return operator.getitem, (calls, 0), self.__getstate__()

    def shallow_copy(self: Module) -> Module:
        twin = _blank(base, list(self.parametrizations))
        twin.__setstate__(self.__getstate__())
        return twin

    def load(self: Module, state_dict: Any, prefix: str, *args: Any, **kwargs: Any) -> None:
        for name, chain in self.parametrizations.items():
            if upgrade := getattr(chain[0], "_tl_upgrade_state", None):
                upgrade(name, state_dict, prefix)
        base._load_from_state_dict(self, state_dict, prefix, *args, **kwargs)

    members = {"__reduce_ex__": reduce, "_load_from_state_dict": load, "__module__": __name__}
    members["__copy__"] = getattr(base, "__copy__", shallow_copy)
    # The module may be a blank one, on which its own __setattr__ cannot work yet.
    object.__setattr__(module, "__class__", type(f"Parametrized{base.__name__}", (base,), members))


def _inject_property(module: Module, tensor_name: str) -> None:
    setattr(type(module), tensor_name, _computed(tensor_name))


def _blank(base: type[Module], names: Sequence[str]) -> Module:
    module = object.__new__(base)
    _inject_new_class(module)
    for name in names:
        _inject_property(module, name)
    return module


def register_parametrization(
    module: M, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> M:
    """From now on, reading that parameter or buffer gives `parametrization` of it.

    If that has a method `right_inverse`, it gives the values to start from, and lets the tensor be
    assigned to. Unless `unsafe`, the shape and the dtype must stay as they are.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        chain = module.parametrizations[tensor_name]
        if not unsafe:
            before = chain()
            _check_alike("the parametrization", parametrization(before), before)
            _check_alike("right_inverse", _inverse_if_any(parametrization, before), before)
        chain.append(parametrization).unsafe |= unsafe
        return module

    original = (module._parameters | module._buffers).get(tensor_name)
    if original is None:
        raise ValueError(f"{module._get_name()} has no parameter or buffer '{tensor_name}'")
    chain = ParametrizationList([parametrization], original, unsafe)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        _inject_new_class(module)
        module.parametrizations = ModuleDict()
    _inject_property(module, tensor_name)
    module.parametrizations[tensor_name] = chain
    return module


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor is, or without a name whether any is."""
    chains = getattr(module, "parametrizations", None)
    if not isinstance(chains, ModuleDict):
        return False
    return len(chains) > 0 if tensor_name is None else tensor_name in chains


def remove_parametrizations(module: M, tensor_name: str, leave_parametrized: bool = True) -> M:
    """Makes it a plain parameter or buffer again: with its present value, or else its original."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"'{tensor_name}' of {module._get_name()} is not parametrized")
    chain = module.parametrizations[tensor_name]
    if chain.is_tensor:
        tensor = chain.original
        if leave_parametrized:
            tensor.data = getattr(module, tensor_name).detach()
    elif leave_parametrized:
        tensor = getattr(module, tensor_name).detach()
        if isinstance(chain.original0, Parameter):
            tensor = Parameter(tensor, chain.original0.requires_grad)
    else:
        raise ValueError(f"'{tensor_name}' has several originals, so it must be left parametrized")
    delattr(type(module), tensor_name)
    del module.parametrizations[tensor_name]
    _keep(module, tensor_name, tensor)
    if not is_parametrized(module):
        del module.parametrizations
        module.__class__ = type(module).__bases__[0]
    return module


def type_before_parametrizations(module: Module) -> type:
    """The class that the module was made as."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)
