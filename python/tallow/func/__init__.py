"""Transforms of functions: derivatives, mapping over a batch, and modules without state."""

from typing import TYPE_CHECKING

from tallow import _lazy
from tallow.func._derivatives import grad as grad
from tallow.func._derivatives import grad_and_value as grad_and_value
from tallow.func._derivatives import hessian as hessian
from tallow.func._derivatives import jacfwd as jacfwd
from tallow.func._derivatives import jacrev as jacrev
from tallow.func._derivatives import jvp as jvp
from tallow.func._derivatives import linearize as linearize
from tallow.func._derivatives import vjp as vjp
from tallow.func._modules import functional_call as functional_call
from tallow.func._modules import replace_all_batch_norm_modules_ as replace_all_batch_norm_modules_
from tallow.func._modules import stack_module_state as stack_module_state
from tallow.func._vmap import vmap as vmap

if not TYPE_CHECKING:
    __getattr__, __dir__ = _lazy.loader(__name__)
