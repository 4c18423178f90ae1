"""torchaudio's native filters, served by the loops that it has for a build without them."""

import importlib

from tallow import Tensor

_FILTERS = "torchaudio.functional.filtering"


def _lfilter_core_loop(*tensors: Tensor) -> None:
    importlib.import_module(_FILTERS)._lfilter_core_generic_loop(*tensors)


def _overdrive_core_loop(*tensors: Tensor) -> None:
    importlib.import_module(_FILTERS)._overdrive_core_loop_generic(*tensors)
