"""The L-BFGS optimiser."""

from collections.abc import Callable
from typing import Any

import tallow
from tallow import _C, Tensor
from tallow.optim._builtin import checked_defaults
from tallow.optim._line_search import LineSearch, Probe
from tallow.optim.optimizer import Group, Optimizer, ParamsT

_MIN_CURVATURE = 1e-10
_MIN_BRACKET = 1e-9


def _as_real(tensor: Tensor) -> Tensor:
    return tallow.view_as_real(tensor) if tensor.is_complex() else tensor


class LBFGS(Optimizer):
    """A quasi-Newton method over one group, which remembers its last `history_size` moves.

    step() needs a closure that clears the gradients, runs backward and returns the loss. It makes
    up to `max_iter` moves, of length `lr` or, with `line_search_fn="strong_wolfe"`, searched for.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = checked_defaults(locals(), "lr", "history_size")
        if max_eval is None:
            defaults["max_eval"] = max_iter * 5 // 4
        super().__init__(params, defaults)
        self._params: list[Tensor] = self.param_groups[0]["params"]

    def __getstate__(self) -> dict[str, Any]:
        """PyTorch's class needs these two, and does not make them again."""
        return super().__getstate__() | {"_params": self._params, "_numel_cache": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._params = self.param_groups[0]["params"]

    def add_param_group(self, param_group: Group) -> None:
        if self.param_groups:
            raise ValueError("LBFGS: takes one parameter group, but got a second")
        super().add_param_group(param_group)

    def _gather_flat_grad(self) -> Tensor:
        grads = (tallow.zeros_like(p) if p.grad is None else p.grad for p in self._params)
        flat = tallow.cat([_as_real(grad).reshape(-1) for grad in grads])
        return -flat if self.param_groups[0].get("maximize") else flat

    def _add_grad(self, length: float, direction: Tensor) -> None:
        params = list(map(_as_real, self._params))
        for param, part in zip(params, direction.split([p.numel() for p in params]), strict=True):
            param.add_(part.view(param.shape), alpha=length)

    def _tl_direction(self, state: dict[str, Any], grad: Tensor, history_size: int) -> Tensor:
        """Learns from the last move, if there was one and the loss curved upward along it."""
        if state["n_iter"] == 1:
            state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
        else:
            move, change = state["d"] * state["t"], grad - state["prev_flat_grad"]
            if (curvature := change.dot(move)) > _MIN_CURVATURE:
                for key, new in (("old_stps", move), ("old_dirs", change), ("ro", 1 / curvature)):
                    state[key].append(new)
                    del state[key][: max(0, len(state[key]) - history_size)]
                state["H_diag"] = curvature / change.dot(change)
        return _C._lbfgs_direction(
            grad, state["old_stps"], state["old_dirs"], state["ro"], state["H_diag"]
        )

    def _tl_search(
        self,
        evaluate: Callable[[], float],
        start: Probe,
        direction: Tensor,
        guess: float,
        budget: int,
    ) -> tuple[Probe, int]:
        """The best place along the direction, and the evaluations made. Moves nothing."""
        origins = [(param, param.clone()) for param in self._params]

        def probe(at: float) -> Probe:
            self._add_grad(at, direction)
            try:
                loss, grad = evaluate(), self._gather_flat_grad()
            finally:
                for param, origin in origins:
                    param.copy_(origin)
            return Probe(at, loss, float(grad.dot(direction)), grad)

        search = LineSearch(probe, start, budget)
        return search.run(guess, _MIN_BRACKET / float(direction.abs().max())), search.evaluations

    @tallow.no_grad()
    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Returns what the first call of `closure` did."""
        (group,) = self.param_groups
        if (method := group["line_search_fn"]) not in (None, "strong_wolfe"):
            raise RuntimeError(f"LBFGS: line_search_fn is None or 'strong_wolfe', not {method!r}")
        state = self.state[group["params"][0]]
        state.setdefault("func_evals", 0)
        state.setdefault("n_iter", 0)

        def call() -> Any:
            state["func_evals"] += 1
            with tallow.enable_grad():
                return closure()

        sign = -1 if group.get("maximize") else 1

        def evaluate() -> float:
            return sign * float(call())

        first_loss = call()
        loss, grad, evaluations = sign * float(first_loss), self._gather_flat_grad(), 1
        min_change = group["tolerance_change"]
        for moves_left in reversed(range(group["max_iter"])):
            if grad.abs().max() <= group["tolerance_grad"]:
                break
            state["n_iter"] += 1
            direction, length = (
                self._tl_direction(state, grad, group["history_size"]),
                float(group["lr"]),
            )
            if state["n_iter"] == 1:
                length *= min(1, 1 / float(grad.abs().sum()))
            state.update(d=direction, t=length, prev_flat_grad=grad, prev_loss=loss)
            if (slope := float(grad.dot(direction))) > -min_change:
                break
            if method:
                start, budget = Probe(0, loss, slope, grad), group["max_eval"] - evaluations
                found, spent = self._tl_search(evaluate, start, direction, length, budget)
                state["t"], loss, _, grad = found
                evaluations += spent
            self._add_grad(state["t"], direction)
            if not method and moves_left:
                loss, grad, evaluations = evaluate(), self._gather_flat_grad(), evaluations + 1
            if (
                evaluations >= group["max_eval"]
                or direction.abs().max() * state["t"] <= min_change
                or abs(loss - state["prev_loss"]) < min_change
            ):
                break
        return first_loss
