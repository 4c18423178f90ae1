"""tallow.profiler, with the labels that libraries put around their own steps."""

from tallow.autograd.profiler import record_function as record_function

from . import _stand_in

__getattr__, __dir__ = _stand_in.extend(__name__)
