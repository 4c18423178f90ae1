"""Pruning: a parameter becomes `weight_orig` times a buffer `weight_mask` of ones and zeros.

An `amount` is a count, or a fraction of what earlier pruning has left. `importance_scores` are
ranked in place of the parameter's own values.
"""

from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any, ClassVar, TypeVar

import tallow
from tallow import Tensor
from tallow.nn.modules.module import Module
from tallow.nn.utils._weight_hook import key_of, take_off

__all__ = [
    "BasePruningMethod",
    "CustomFromMask",
    "Identity",
    "L1Unstructured",
    "LnStructured",
    "PruningContainer",
    "RandomStructured",
    "RandomUnstructured",
    "custom_from_mask",
    "global_unstructured",
    "identity",
    "is_pruned",
    "l1_unstructured",
    "ln_structured",
    "random_structured",
    "random_unstructured",
    "remove",
]

M = TypeVar("M", bound=Module)


class BasePruningMethod:
    """A way to choose what to prune, and the hook that applies the mask before each call.

    A subclass defines `compute_mask`. Its `PRUNING_TYPE` says what that is shown of a tensor that
    was pruned before: the remaining elements ("unstructured"), the remaining slices along its `dim`
    ("structured"), or everything ("global").
    """

    PRUNING_TYPE: ClassVar[str]
    dim: int
    _tensor_name: str

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_tensor_name" not in state and "name" in state:  # from tallow 0.1.0
            self._tensor_name = vars(self).pop("name")

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask`, with zeros for what is to go, given the scores `t`."""
        raise NotImplementedError(f"{type(self).__name__} does not define compute_mask")

    def apply_mask(self, module: Module) -> Tensor:
        """The parameter times its mask."""
        original: Tensor = getattr(module, f"{self._tensor_name}_orig")
        mask: Tensor = getattr(module, f"{self._tensor_name}_mask")
        return original * mask.to(original.dtype)

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    def prune(
        self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None
    ) -> Tensor:
        """A pruned copy of `t`."""
        mask = tallow.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores_for(t, importance_scores), default_mask=mask)

    @classmethod
    def apply(
        cls,
        module: Module,
        name: str,
        *args: Any,
        importance_scores: Tensor | None = None,
        **kwargs: Any,
    ) -> "BasePruningMethod":
        """Prunes that parameter with a method made from the other arguments. Returns the hook."""
        hook = cls(*args, **kwargs)
        hook._tensor_name = name
        key = key_of(BasePruningMethod, module, name, "_tensor_name")
        if key is not None:
            earlier: Any = module._forward_pre_hooks[key]
            hook = PruningContainer(
                *(earlier if isinstance(earlier, PruningContainer) else [earlier]), hook
            )
        scores = _scores_for(_present(module, name), importance_scores)
        mask = hook.compute_mask(scores, default_mask=_mask_of(module, name))
        if key is None:
            module.register_parameter(name + "_orig", module.get_parameter(name))
            delattr(module, name)
            module.register_forward_pre_hook(hook)
        else:
            module._forward_pre_hooks[key] = hook
        module.register_buffer(name + "_mask", mask)
        setattr(module, name, hook.apply_mask(module))
        return hook

    def remove(self, module: Module) -> None:
        """Puts the parameter back, with its zeros. The hook stays on the module."""
        name = self._tensor_name
        original = module.get_parameter(name + "_orig")
        original.data = self.apply_mask(module).detach()
        for suffix in ("", "_orig", "_mask"):
            delattr(module, name + suffix)
        module.register_parameter(name, original)


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one parameter, in order."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Adds a method for the same parameter."""
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"prune: expected a pruning method, but got {type(method).__name__}")
        name = vars(self).setdefault("_tensor_name", method._tensor_name)
        if method._tensor_name != name:
            raise ValueError(f"prune: the method is for '{method._tensor_name}', not '{name}'")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, idx: int) -> BasePruningMethod:
        return self._pruning_methods[idx]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask`, less what the last method prunes of the part that it has left."""
        return _narrowed(self._pruning_methods[-1], default_mask, t)


def _narrowed(method: BasePruningMethod, mask: Tensor, scores: Tensor) -> Tensor:
    remaining: Any = ...
    if method.PRUNING_TYPE == "unstructured":
        remaining = mask != 0
    elif method.PRUNING_TYPE == "structured":
        is_left = _slices(mask, method.dim).any(1)
        remaining = (*[slice(None)] * (method.dim % mask.dim()), is_left)
    narrowed = mask.clone()
    part = method.compute_mask(scores[remaining], default_mask=mask[remaining])
    narrowed[remaining] = part.to(mask.dtype)
    return narrowed


def _scores_for(tensor: Tensor, given: Tensor | None) -> Tensor:
    if given is not None and given.shape != tensor.shape:
        raise AssertionError(
            f"prune: importance_scores {list(given.shape)} must be {list(tensor.shape)}"
        )
    return (tensor if given is None else given).detach()


def _mask_of(module: Module, name: str) -> Tensor:
    mask: Tensor | None = getattr(module, name + "_mask", None)
    return tallow.ones_like(getattr(module, name)) if mask is None else mask


def _present(module: Module, name: str) -> Tensor:
    """The values as they are now: the pruned attribute is only as fresh as the last call."""
    original: Tensor = getattr(module, name + "_orig", getattr(module, name))
    return original.detach() * _mask_of(module, name)


def _slices(tensor: Tensor, dim: int) -> Tensor:
    if tensor.dim() < 2:
        raise ValueError(f"prune: {list(tensor.shape)} has no slices; it needs two dimensions")
    return tensor.movedim(dim, 0).flatten(1)


def _lowest(scores: Tensor, amount: float) -> Tensor:
    """The places of that amount of the scores."""
    is_count = isinstance(amount, Integral)
    if not 0 <= amount <= (len(scores) if is_count else 1):
        raise ValueError(f"prune: {amount=} must be a fraction, or a count up to {len(scores)}")
    return scores.topk(int(amount) if is_count else round(amount * len(scores)), largest=False)[1]


class Identity(BasePruningMethod):
    """Prunes nothing, and adds the mask that a pruned checkpoint needs."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class CustomFromMask(BasePruningMethod):
    """Prunes where `mask` is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if self.mask.shape != t.shape:
            raise AssertionError(f"prune: mask {list(self.mask.shape)} must be {list(t.shape)}")
        return default_mask * self.mask.to(default_mask)


class L1Unstructured(BasePruningMethod):
    """Prunes the elements of least magnitude."""

    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        self.amount = amount

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        places = _lowest(t.abs().flatten(), self.amount)
        return default_mask.flatten().index_fill(0, places, 0).view_as(t)


class RandomUnstructured(L1Unstructured):
    """Prunes elements at random."""

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return super().compute_mask(tallow.rand_like(t, dtype=tallow.float32), default_mask)


class LnStructured(BasePruningMethod):
    """Prunes the slices along `dim`, such as channels, of least `n`-norm."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: float, dim: int = -1) -> None:
        self.amount, self.n, self.dim = amount, n, dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        places = _lowest(_slices(t, self.dim).norm(self.n, 1), self.amount)
        return default_mask.index_fill(self.dim, places, 0)


class RandomStructured(LnStructured):
    """Prunes slices along `dim` at random."""

    n = 1  # which PyTorch's pickles lack

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount, 1, dim)

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return super().compute_mask(tallow.rand_like(t, dtype=tallow.float32), default_mask)


def identity(module: M, name: str) -> M:
    """Applies Identity."""
    Identity.apply(module, name)
    return module


def custom_from_mask(module: M, name: str, mask: Tensor) -> M:
    """Applies CustomFromMask."""
    CustomFromMask.apply(module, name, mask)
    return module


def l1_unstructured(
    module: M, name: str, amount: float, importance_scores: Tensor | None = None
) -> M:
    """Applies L1Unstructured."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_unstructured(module: M, name: str, amount: float) -> M:
    """Applies RandomUnstructured."""
    RandomUnstructured.apply(module, name, amount)
    return module


def ln_structured(
    module: M, name: str, amount: float, n: float, dim: int, importance_scores: Tensor | None = None
) -> M:
    """Applies LnStructured."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def random_structured(module: M, name: str, amount: float, dim: int) -> M:
    """Applies RandomStructured."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prunes the elements of several parameters, each given as (module, name), as one tensor."""
    if pruning_method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global_unstructured: {pruning_method.__name__} is not unstructured")
    places, given = list(parameters), importance_scores or {}
    masks = [_mask_of(*place) for place in places]
    scores = [_scores_for(_present(*place), given.get(place)) for place in places]
    joint = [tallow.cat([each.flatten() for each in tensors]) for tensors in (masks, scores)]
    parts = _narrowed(pruning_method(**kwargs), *joint).split([mask.numel() for mask in masks])
    for place, part, mask in zip(places, parts, masks, strict=True):
        custom_from_mask(*place, part.view_as(mask))


def remove(module: M, name: str) -> M:
    """Makes the pruning permanent: the parameter is back, with its zeros and without a mask."""
    take_off(BasePruningMethod, module, name, "_tensor_name")
    return module


def is_pruned(module: Module) -> bool:
    """Whether it, or any module beneath it, has a mask."""
    hooks = (hook for each in module.modules() for hook in each._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
