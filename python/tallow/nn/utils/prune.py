"""Pruning: a parameter becomes `weight_orig` times a buffer `weight_mask` of ones and zeros.

An `amount` is a count, or a fraction of what earlier pruning has left. `importance_scores` are
ranked in place of the parameter's own values.
"""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar

import tallow
from tallow import Tensor
from tallow.nn.modules.module import Module
from tallow.nn.utils._weight_hook import WeightHook

__all__ = [
    "BasePruningMethod",
    "CustomFromMask",
    "Identity",
    "L1Unstructured",
    "LnStructured",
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


class BasePruningMethod(WeightHook):
    """A way to choose what to prune, and the hook that applies the mask before each call.

    A subclass defines `compute_mask`. Its `PRUNING_TYPE` says what that is shown of a tensor that
    was pruned before: the remaining elements ("unstructured"), the remaining slices along its `dim`
    ("structured"), or everything ("global").
    """

    PRUNING_TYPE: ClassVar[str]
    dim: int

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask`, with zeros for what is to go, given the scores `t`."""
        raise NotImplementedError(f"{type(self).__name__} does not define compute_mask")

    def apply_mask(self, module: Module) -> Tensor:
        """The parameter times its mask."""
        pruned: Tensor = getattr(module, f"{self.name}_orig") * getattr(module, f"{self.name}_mask")
        return pruned

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.apply_mask(module))

    def _narrowed(self, mask: Tensor, scores: Tensor) -> Tensor:
        if scores.shape != mask.shape:
            raise AssertionError(
                f"prune: importance_scores {list(scores.shape)} must be {list(mask.shape)}"
            )
        remaining: Any = ...
        if self.PRUNING_TYPE == "unstructured" and not mask.all():
            remaining = mask != 0
        elif self.PRUNING_TYPE == "structured":
            is_left = _slices(mask, self.dim).any(1)
            remaining = (*[slice(None)] * (self.dim % mask.dim()), is_left)
        narrowed = mask.clone()
        narrowed[remaining] = self.compute_mask(scores.detach()[remaining], mask[remaining])
        return narrowed

    @classmethod
    def apply(
        cls,
        module: Module,
        name: str,
        *args: Any,
        importance_scores: Tensor | None = None,
        **kwargs: Any,
    ) -> Self:
        """Prunes that parameter with a method made from the other arguments, and returns it."""
        method = cls(*args, **kwargs)
        method.name = name
        scores = _present(module, name) if importance_scores is None else importance_scores
        mask = method._narrowed(_mask_of(module, name), scores)
        if BasePruningMethod._key_on(module, name) is None:
            module.register_parameter(name + "_orig", module.get_parameter(name))
            delattr(module, name)
            module.register_forward_pre_hook(method)
        module.register_buffer(name + "_mask", mask)
        method(module, ())
        return method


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
    scores = [given.get(place, _present(*place)) for place in places]
    joint = [tallow.cat([each.flatten() for each in tensors]) for tensors in (masks, scores)]
    parts = pruning_method(**kwargs)._narrowed(*joint).split([mask.numel() for mask in masks])
    for place, part, mask in zip(places, parts, masks, strict=True):
        custom_from_mask(*place, part.view_as(mask))


def remove(module: M, name: str) -> M:
    """Makes the pruning permanent: the parameter is back, with its zeros and without a mask."""
    pruned = BasePruningMethod._taken_off(module, name).apply_mask(module)
    original = module.get_parameter(name + "_orig")
    original.data = pruned.detach()
    for suffix in ("", "_orig", "_mask"):
        delattr(module, name + suffix)
    module.register_parameter(name, original)
    return module


def is_pruned(module: Module) -> bool:
    """Whether it, or any module beneath it, has a mask."""
    hooks = (hook for each in module.modules() for hook in each._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
