"""tallow.jit, with PyTorch's private decorators."""

from tallow import _lacking

from .. import _stand_in

__getattr__, __dir__ = _stand_in.extend(__name__)

_overload = _overload_method = _script_if_tracing = _stand_in.unchanged

ScriptModule = RecursiveScriptModule = _lacking.layer("torch.jit.ScriptModule")
