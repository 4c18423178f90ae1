"""Recurrent layers, which run over whole sequences, and their cells, which take one step."""

from __future__ import annotations

import numbers
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self, cast

import tallow
from tallow import _C, Tensor, _lazy
from tallow._recurrent import cell_parameters
from tallow.nn import init
from tallow.nn.modules._shared import Device, DType, add_parameters
from tallow.nn.modules.module import Module

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "LSTM": 4, "GRU": 3}


def _draw_uniformly(layer: Module) -> None:
    bound = max(layer.hidden_size, 1) ** -0.5
    for parameter in layer.parameters():
        init.uniform_(parameter, -bound, bound)


def _describe(layer: Module, **defaults: object) -> str:
    """The two sizes, and the settings that do not have their defaults."""
    given = {name: getattr(layer, name, default) for name, default in defaults.items()}
    unusual = [f"{name}={value}" for name, value in given.items() if value != defaults[name]]
    return ", ".join([str(layer.input_size), str(layer.hidden_size), *unusual])


class RNNBase(Module):
    """What RNN, LSTM and GRU share. `mode` is "RNN_TANH", "RNN_RELU", "LSTM" or "GRU"."""

    _tl_later_attributes = {"proj_size": 0}

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        self.mode, self.input_size, self.hidden_size = mode, input_size, hidden_size
        self.num_layers, self.bias, self.batch_first = num_layers, bias, batch_first
        self.dropout, self.bidirectional, self.proj_size = float(dropout), bidirectional, proj_size
        self._tl_check_settings(dropout)
        self._tl_name_weights()
        width, outputs = _GATES[mode] * hidden_size, proj_size or hidden_size
        directions = len(self._all_weights) // num_layers
        for run, names in enumerate(self._all_weights):
            inputs = input_size if run < directions else directions * outputs
            shapes = [(width, inputs), (width, outputs), *[(width,)] * (2 * bias)]
            shapes += [(proj_size, hidden_size)] * (proj_size > 0)
            add_parameters(self, device, dtype, **dict(zip(names, shapes, strict=True)))
        self.flatten_parameters()
        self.reset_parameters()

    def _tl_check_settings(self, dropout: object) -> None:
        name = self._get_name()
        if self.mode not in _GATES:
            raise ValueError(f"{name}: mode is {self.mode!r}, but must be one of {list(_GATES)}")
        is_number = isinstance(dropout, numbers.Number) and not isinstance(dropout, bool)
        if not (is_number and 0 <= self.dropout <= 1):
            raise ValueError(f"{name}: {dropout=} must be a number from 0 to 1")
        kinds = {"bias": bool, "batch_first": bool, "input_size": int, "hidden_size": int}
        for setting, kind in kinds.items():
            if not isinstance(value := getattr(self, setting), kind):
                raise TypeError(f"{name}: {setting} is {value!r}, but must be {kind.__name__}")
        for setting in "input_size", "hidden_size", "num_layers":
            if (value := getattr(self, setting)) <= 0:
                raise ValueError(f"{name}: {setting} is {value}, but must be positive")
        if not 0 <= self.proj_size < self.hidden_size:
            raise ValueError(
                f"{name}: proj_size is {self.proj_size}, but must be 0, for none, "
                f"or a size below hidden_size={self.hidden_size}"
            )
        if self.dropout and self.num_layers == 1:
            message = f"{name}: dropout acts between layers, so does nothing with num_layers=1"
            warnings.warn(message, stacklevel=4)

    def _tl_name_weights(self) -> None:
        roles = ["weight_ih", "weight_hh", *["bias_ih", "bias_hh"] * self.bias]
        roles += ["weight_hr"] * (self.proj_size > 0)
        self._all_weights = [
            [f"{role}_l{layer}{suffix}" for role in roles]
            for layer in range(self.num_layers)
            for suffix in (("", "_reverse") if self.bidirectional else ("",))
        ]
        self._flat_weights_names = [name for names in self._all_weights for name in names]

    def reset_parameters(self) -> None:
        """Draws every parameter afresh, uniformly within 1 / sqrt(hidden_size)."""
        _draw_uniformly(self)

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The weights and biases, in a list for each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    def flatten_parameters(self) -> None:
        """Does nothing: the weights may lie anywhere in memory."""

    def _tl_look_up(self) -> tuple[list[Any], list[Any]]:
        """The weights as they are now, and the list that a call uses.

        A program may edit or assign `_flat_weights`, which holds until a weight is replaced.
        """
        weights = [getattr(self, name) for name in self._flat_weights_names]
        sources, listed = vars(self).get("_tl_listed", (None, None))
        if sources is not None and all(map(operator.is_, sources, weights)):
            return weights, listed
        vars(self).pop("_tl_listed", None)
        return weights, weights.copy()

    @property
    def _flat_weights(self) -> list[Any]:
        vars(self)["_tl_listed"] = found = self._tl_look_up()
        return found[1]

    @_flat_weights.setter
    def _flat_weights(self, listed: list[Any]) -> None:
        weights = [getattr(self, name, None) for name in self._flat_weights_names]
        vars(self)["_tl_listed"] = weights, listed

    def _init_flat_weights(self) -> None:
        vars(self).pop("_tl_listed", None)

    def _update_flat_weights(self) -> None:
        """Does nothing: the list is checked at each use."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._init_flat_weights()
        super()._apply(fn, recurse)
        self.flatten_parameters()
        return self

    def __getstate__(self) -> dict[str, Any]:
        # PyTorch needs the list, and itself replaces an entry that is not the layer's weight.
        other = tallow.empty(0, device="cpu")
        listed = [self._parameters.get(name, other) for name in self._flat_weights_names]
        state = super().__getstate__() | {"_flat_weights": listed}
        state.pop("_tl_listed", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({key: state[key] for key in state if key != "_flat_weights"})
        if "_flat_weights_names" not in state:
            self._tl_name_weights()

    def extra_repr(self) -> str:
        usual = {"bias": True, "batch_first": False, "dropout": 0, "bidirectional": False}
        return _describe(self, proj_size=0, num_layers=1, **usual)

    def _tl_run(self, input: Any, hx: Any) -> tuple[Any, Any]:
        """The output and the final state."""
        if isinstance(input, tuple) and hasattr(input, "batch_sizes"):
            data, batch_sizes, order, inverse = input
            output, hx = self._tl_run_batch(data, hx, batch_sizes, order)
            packed = cast("PackedSequence", input)._replace(data=output)
            return packed, self.permute_hidden(hx, inverse)
        if input.dim() not in (2, 3):
            raise ValueError(
                f"{self._get_name()}: input {list(input.shape)} must have 3 dimensions, "
                "or 2 for a single sequence"
            )
        if any(part.dim() != input.dim() for part in self._tl_parts(hx)):
            raise RuntimeError(
                f"{self._get_name()}: the state must have as many dimensions as input "
                f"{list(input.shape)}"
            )
        if input.dim() == 3:
            output, hx = self._tl_run_batch(input, hx)
        else:
            batch_dim = 0 if self.batch_first else 1
            hx = self._tl_state([part.unsqueeze(1) for part in self._tl_parts(hx)])
            output, hx = self._tl_run_batch(input.unsqueeze(batch_dim), hx)
            output = output.squeeze(batch_dim)
            hx = self._tl_state([part.squeeze(1) for part in self._tl_parts(hx)])
        return output, self.permute_hidden(hx, None)

    def _tl_run_batch(
        self, input: Tensor, hx: Any, sizes: Tensor | None = None, order: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        if hx is None:
            # These zeros serve only the check: the operator's own follow the batch in a trace.
            leading = self._tl_state_shape(input, sizes)[:2]
            widths = self.proj_size or self.hidden_size, self.hidden_size
            zeros = [input.new_zeros(*leading, n) for n in widths[: 1 + (self.mode == "LSTM")]]
            self.check_forward_args(input, self._tl_state(zeros), sizes)
        elif self.mode == "LSTM":
            self.check_forward_args(input, hx, sizes)
            hx = self.permute_hidden(hx, order)
        else:
            hx = self.permute_hidden(hx, order)
            self.check_forward_args(input, hx, sizes)
        dropout = self.dropout if self.training else 0.0
        options = self.num_layers, dropout, bool(self.bidirectional), self.batch_first
        operands = input, self._tl_parts(hx), self._tl_look_up()[1], sizes
        output, *state = _C._rnn(self.mode.lower(), *operands, *options)
        return output, self._tl_state(state)

    def _tl_parts(self, hx: Any) -> list[Tensor]:
        """A state as the operator takes it."""
        return [] if hx is None else [hx[0], hx[1]] if self.mode == "LSTM" else [hx]

    def _tl_state(self, parts: list[Tensor]) -> Any:
        return None if not parts else tuple(parts) if self.mode == "LSTM" else parts[0]

    def _tl_state_shape(self, input: Tensor, sizes: Tensor | None) -> tuple[int, int, int]:
        batch = input.size(0 if self.batch_first else 1) if sizes is None else int(sizes[0])
        return len(self._all_weights), batch, self.proj_size or self.hidden_size

    def check_input(self, input: Tensor, batch_sizes: Tensor | None) -> None:
        """Checks a batch, or the data of a packed one."""
        dtype = getattr(self, self._flat_weights_names[0]).dtype
        if input.dtype != dtype and not any(map(tallow.is_autocast_enabled, ("cpu", "cuda"))):
            raise ValueError(f"{self._get_name()}: input is {input.dtype}, but the weights {dtype}")
        ndim = 3 if batch_sizes is None else 2
        if input.dim() != ndim or input.size(-1) != self.input_size:
            raise RuntimeError(
                f"{self._get_name()}: input {list(input.shape)} must have {ndim} dimensions "
                f"and {self.input_size} features"
            )

    def get_expected_hidden_size(
        self, input: Tensor, batch_sizes: Tensor | None
    ) -> tuple[int, int, int]:
        """The shape of h for this batch."""
        return self._tl_state_shape(input, batch_sizes)

    def check_hidden_size(
        self,
        hx: Tensor,
        expected_hidden_size: tuple[int, int, int],
        msg: str = "Expected hidden size {}, got {}",
    ) -> None:
        """Fails with `msg`, filled with the two shapes, unless they agree."""
        if hx.shape != expected_hidden_size:
            raise RuntimeError(msg.format(expected_hidden_size, list(hx.shape)))

    def check_forward_args(self, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        """Checks a batch and its initial state."""
        self.check_input(input, batch_sizes)
        self.check_hidden_size(hidden, self.get_expected_hidden_size(input, batch_sizes))

    def permute_hidden(self, hx: Any, permutation: Tensor | None) -> Any:
        """A state with its sequences in another order."""
        if permutation is None:
            return hx
        return self._tl_state([part.index_select(1, permutation) for part in self._tl_parts(hx)])


def _refuse_projection(name: str, proj_size: int | None) -> None:
    if proj_size is not None:
        raise ValueError(f"{name}: got {proj_size=}, which only an LSTM takes")


class RNN(RNNBase):
    """Layers of h' = tanh(weight_ih x + bias_ih + weight_hh h + bias_hh), or with "relu".

    The input is [steps, batch, input_size], with the batch first if `batch_first` or left out, or
    it is a PackedSequence. The state is [layers * directions, batch, hidden_size].
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Device = None,
        dtype: DType = None,
        *,
        proj_size: None = None,
    ) -> None:
        _refuse_projection("RNN", proj_size)
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"RNN: {nonlinearity=} must be 'tanh' or 'relu'")
        sizes = f"RNN_{nonlinearity.upper()}", input_size, hidden_size, num_layers
        super().__init__(*sizes, bias, batch_first, dropout, bidirectional, 0, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Any, hx: Tensor | None = None) -> tuple[Any, Tensor]:
        """The last layer's h at every step, and each layer's final h. `hx` defaults to zeros."""
        return self._tl_run(input, hx)


class GRU(RNNBase):
    """Layers of gated recurrent units, with the input and state of an RNN.

    The weights hold the reset, update and new gates, in that order.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Device = None,
        dtype: DType = None,
        *,
        proj_size: None = None,
    ) -> None:
        _refuse_projection("GRU", proj_size)
        sizes = "GRU", input_size, hidden_size, num_layers
        super().__init__(*sizes, bias, batch_first, dropout, bidirectional, 0, device, dtype)

    def forward(self, input: Any, hx: Tensor | None = None) -> tuple[Any, Tensor]:
        """The last layer's h at every step, and each layer's final h. `hx` defaults to zeros."""
        return self._tl_run(input, hx)


class LSTM(RNNBase):
    """Layers of long short-term memory, with the input of an RNN and a state (h, c).

    The weights hold the input, forget, cell and output gates, in that order. With `proj_size`, h is
    projected to that many features at each step.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        sizes = "LSTM", input_size, hidden_size, num_layers
        super().__init__(
            *sizes, bias, batch_first, dropout, bidirectional, proj_size, device, dtype
        )

    def forward(
        self, input: Any, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Any, tuple[Tensor, Tensor]]:
        """The last layer's h at every step, and each layer's final (h, c)."""
        return self._tl_run(input, hx)

    def get_expected_cell_size(
        self, input: Tensor, batch_sizes: Tensor | None
    ) -> tuple[int, int, int]:
        """The shape of c for this batch."""
        return *self._tl_state_shape(input, batch_sizes)[:2], self.hidden_size

    def check_forward_args(self, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        """Checks a batch and its initial (h, c)."""
        super().check_forward_args(input, hidden[0], batch_sizes)
        self.check_hidden_size(hidden[1], self.get_expected_cell_size(input, batch_sizes))


class RNNCellBase(Module):
    """What the cells share: weights for `num_chunks` gates."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        width = num_chunks * hidden_size
        weights = {"weight_ih": (width, input_size), "weight_hh": (width, hidden_size)}
        biases = dict.fromkeys(("bias_ih", "bias_hh"), (width,) if bias else None)
        add_parameters(self, device, dtype, **weights, **biases)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws every parameter afresh, uniformly within 1 / sqrt(hidden_size)."""
        _draw_uniformly(self)

    def extra_repr(self) -> str:
        return _describe(self, bias=True, nonlinearity="tanh")

    def _tl_step(self, mode: str, input: Tensor, state: Sequence[Tensor]) -> Sequence[Tensor]:
        for tensor in input, *state:
            if tensor.dim() not in (1, 2):
                raise ValueError(
                    f"{self._get_name()}: got a tensor {list(tensor.shape)}, but the input and the "
                    "state must be [batch, features], or [features]"
                )
        params = cell_parameters(self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        if input.dim() == 2:
            return _C._rnn_cell(mode, input, state, params)
        batched = [part.unsqueeze(0) for part in state]
        return [part.squeeze(0) for part in _C._rnn_cell(mode, input.unsqueeze(0), batched, params)]


class RNNCell(RNNCellBase):
    """One step of one layer of an RNN, on [batch, input_size] or on one sample."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        """The next h. `hx` defaults to zeros."""
        if self.nonlinearity not in ("tanh", "relu"):
            raise RuntimeError(f"RNNCell: {self.nonlinearity!r} is neither 'tanh' nor 'relu'")
        return self._tl_step(f"rnn_{self.nonlinearity}", input, () if hx is None else (hx,))[0]


class GRUCell(RNNCellBase):
    """One step of one layer of a GRU, on [batch, input_size] or on one sample."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        """The next h. `hx` defaults to zeros."""
        return self._tl_step("gru", input, () if hx is None else (hx,))[0]


class LSTMCell(RNNCellBase):
    """One step of one layer of an LSTM, on [batch, input_size] or on one sample."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        """The next (h, c). `hx` defaults to zeros."""
        h, c = self._tl_step("lstm", input, () if hx is None else tuple(hx))
        return h, c


if TYPE_CHECKING:
    from tallow.nn.utils.rnn import PackedSequence as PackedSequence
else:
    __getattr__, __dir__ = _lazy.loader(__name__)
