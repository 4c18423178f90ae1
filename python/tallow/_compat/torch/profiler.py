"""tallow.profiler, with the labels that libraries put around their own steps."""

from tallow.autograd.profiler import record_function as record_function
