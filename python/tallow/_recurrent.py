"""The recurrent layers as functions of their weights, with PyTorch's signatures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tallow import _C, Tensor
from tallow._overrides import overridable

_SHARED = ("hx", "params", "has_biases", "num_layers", "dropout", "train", "bidirectional")
_PADDED, _PACKED = ("input", *_SHARED, "batch_first"), ("data", "batch_sizes", *_SHARED)


def _run(mode: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Tensor, ...]:
    is_packed = isinstance(args[3], Sequence) if len(args) > 3 else "batch_first" not in kwargs
    names = _PACKED if is_packed else _PADDED
    given = dict(zip(names, args, strict=False)) | kwargs
    if len(args) + len(kwargs) != len(names) or given.keys() != set(names):
        raise TypeError(f"{mode}: needs the arguments ({', '.join(names)})")
    runs = given["num_layers"] * (2 if given["bidirectional"] else 1)
    if runs > 0 and bool(given["has_biases"]) != (len(given["params"]) >= 4 * runs):
        raise RuntimeError(
            f"{mode}: {len(given['params'])} parameters do not fit has_biases={given['has_biases']}"
        )
    return _C._rnn(
        mode,
        given[names[0]],
        given["hx"] if mode == "lstm" else [given["hx"]],
        given["params"],
        given.get("batch_sizes"),
        given["num_layers"],
        given["dropout"] if given["train"] else 0.0,
        given["bidirectional"],
        given.get("batch_first", False),
    )


@overridable
def lstm(*args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    """`nn.LSTM` as a function, which returns (output, h, c). It has two forms:

    lstm(input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first)
    lstm(data, batch_sizes, hx, params, has_biases, num_layers, dropout, train, bidirectional)
    """
    return _run("lstm", args, kwargs)


@overridable
def gru(*args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    """`nn.GRU` as a function, with the arguments of `lstm`. Returns (output, h)."""
    return _run("gru", args, kwargs)


@overridable
def rnn_tanh(*args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    """`nn.RNN` as a function, with the arguments of `lstm`. Returns (output, h)."""
    return _run("rnn_tanh", args, kwargs)


@overridable
def rnn_relu(*args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    """`rnn_tanh` with a ReLU."""
    return _run("rnn_relu", args, kwargs)


def cell_parameters(
    w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None, b_hh: Tensor | None
) -> list[Tensor]:
    """The operator takes both biases or neither."""
    if b_ih is None and b_hh is None:
        return [w_ih, w_hh]
    return [w_ih, w_hh, *(w_ih.new_zeros(w_ih.shape[:1]) if b is None else b for b in (b_ih, b_hh))]


@overridable
def lstm_cell(
    input: Tensor,
    hx: Sequence[Tensor],
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """`nn.LSTMCell` as a function of a batch."""
    return _C._rnn_cell("lstm", input, hx, cell_parameters(w_ih, w_hh, b_ih, b_hh))


@overridable
def gru_cell(
    input: Tensor,
    hx: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Tensor:
    """`nn.GRUCell` as a function of a batch."""
    return _C._rnn_cell("gru", input, [hx], cell_parameters(w_ih, w_hh, b_ih, b_hh))[0]


@overridable
def rnn_tanh_cell(
    input: Tensor,
    hx: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Tensor:
    """`nn.RNNCell` as a function of a batch."""
    return _C._rnn_cell("rnn_tanh", input, [hx], cell_parameters(w_ih, w_hh, b_ih, b_hh))[0]


@overridable
def rnn_relu_cell(
    input: Tensor,
    hx: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Tensor:
    """`rnn_tanh_cell` with a ReLU."""
    return _C._rnn_cell("rnn_relu", input, [hx], cell_parameters(w_ih, w_hh, b_ih, b_hh))[0]
