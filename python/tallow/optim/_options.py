"""What the built-in optimisers share in handling their options."""

from typing import Any

from tallow.optim.optimizer import Group, Optimizer


def check_common_options(optimizer: Optimizer, group: Group, *not_negative: str) -> None:
    name = type(optimizer).__name__
    for option in not_negative:
        if not group[option] >= 0:
            raise ValueError(f"{name}: {option} must not be negative, but got {group[option]}")
    if "betas" in group and (
        len(betas := group["betas"]) != 2 or not all(0 <= b < 1 for b in betas)
    ):
        raise ValueError(f"{name}: betas are two numbers in [0, 1), but got {betas}")
    if group.get("differentiable"):
        raise NotImplementedError(f"{name}: got differentiable=True, which tallow lacks")


def options_among(arguments: dict[str, Any]) -> dict[str, Any]:
    """The defaults of an optimizer, given the locals() with which its constructor starts."""
    others = ("self", "params", "__class__")
    return {name: value for name, value in arguments.items() if name not in others}


def adam_step_options(group: Group, state: dict[str, Any]) -> dict[str, Any]:
    """What the updates of Adam and its kin all take."""
    return {
        "step": int(state["step"]) + 1,
        "lr": group["lr"],
        "beta1": group["betas"][0],
        "beta2": group["betas"][1],
        "eps": group["eps"],
        "weight_decay": group["weight_decay"],
        "maximize": group["maximize"],
    }
