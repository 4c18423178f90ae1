"""What `export` returns."""

from __future__ import annotations

import importlib
from typing import IO, Any

import tallow
from tallow import Tensor
from tallow._capture import trees
from tallow._files import FileName


class ONNXProgram:
    """An exported model. `model_proto` is an `onnx.ModelProto`, which may be edited."""

    __module__ = "tallow.onnx"

    def __init__(self, model_proto: Any, input_names: list[str]) -> None:
        self.model_proto = model_proto
        self._input_names = input_names
        self._session: Any = None

    def save(self, destination: FileName | IO[bytes], *, external_data: bool | None = None) -> None:
        """With `external_data`, or beyond 2 GB, the weights go to a file beside `destination`."""
        from tallow.onnx import _saving

        _saving.save(self.model_proto, destination, external_data)

    def optimize(self) -> None:
        """Nothing to do: constants are folded, and unused nodes dropped, during the export."""

    def release(self) -> None:
        """Frees the session that a call made."""
        self._session = None

    def __call__(self, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        """Runs the model in ONNX Runtime, on the CPU, with arguments like the example's."""
        if self._session is None:
            runtime = importlib.import_module("onnxruntime")
            data = self.model_proto.SerializeToString()
            self._session = runtime.InferenceSession(data, providers=["CPUExecutionProvider"])
        given = dict(zip(self._input_names, trees.leaves((args, kwargs), Tensor), strict=True))
        feed = {x.name: given[x.name].numpy(force=True) for x in self._session.get_inputs()}
        return tuple(map(tallow.from_numpy, self._session.run(None, feed)))
