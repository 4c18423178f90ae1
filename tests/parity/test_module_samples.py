"""The samples with which PyTorch tests its own layers, on both frameworks."""

import io

import numpy as np
import pytest
import torch
from layer_rows import flattened
from torch.testing._internal.common_modules import module_db

import tallow

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

OFFERED = [info for info in module_db if info.module_cls.__name__ in tallow.nn.modules.__all__]


def translated(value):
    if isinstance(value, torch.Tensor):
        return tallow.tensor(value.detach().numpy(), requires_grad=value.requires_grad)
    if isinstance(value, torch.dtype):
        return getattr(tallow, str(value).removeprefix("torch."))
    if isinstance(value, torch.nn.utils.rnn.PackedSequence):
        return tallow.nn.utils.rnn.PackedSequence(*map(translated, value))
    if callable(value) and value.__module__.startswith("torch"):  # a layer or an activation
        file = io.BytesIO()
        torch.save(value, file)
        return tallow.load(io.BytesIO(file.getvalue()), weights_only=False)
    if isinstance(value, dict):
        return {key: translated(item) for key, item in value.items()}
    return type(value)(map(translated, value)) if type(value) in (list, tuple) else value


def outcome(layer, args, kwargs, training, convert):
    """The results, then the gradients of the inputs and of the parameters."""
    if type(layer).__name__ == "CTCLoss":
        # PyTorch's gradient is right only once it has gone through this.
        result = layer(args[0].log_softmax(-1), *args[1:])
    elif getattr(layer, "norm_type", 1) % 1 and type(layer).__name__.startswith("LPPool"):
        # Negative numbers have no such power, and PyTorch's NaN spreads even outside the windows.
        result = layer(args[0].abs())
    else:
        result = layer.train(training)(*args, **kwargs)
    results = flattened(result)
    if results[0].requires_grad:
        weights = np.random.default_rng(0).standard_normal(tuple(results[0].shape))
        results[0].backward(convert(torch.tensor(weights)))
    leaves = [x for x in args if getattr(x, "requires_grad", False) and x.is_leaf]
    gradients = [x.grad for x in (*leaves, *layer.parameters()) if x.grad is not None]
    return [each.detach().numpy() for each in (*results, *gradients)]


def is_random(layer, training):
    def draws(part):
        name, rate = type(part).__name__, getattr(part, "dropout", 0)
        if "Dropout" in name:
            return part.p > 0
        return name == "RReLU" or (not callable(rate) and rate > 0)

    return training and any(map(draws, layer.modules()))


@pytest.mark.parametrize("info", OFFERED, ids=lambda info: info.module_cls.__name__)
def test_a_layer_agrees_on_pytorchs_samples(info):
    torch.manual_seed(0)
    compared = 0
    for training in (False, True) if info.train_and_eval_differ else (False,):
        for sample in info.module_inputs_func(info, "cpu", torch.float64, True, training):
            made, called = sample.constructor_input, sample.forward_input
            theirs = info.module_cls(*made.args, **made.kwargs).double()
            if called is None or is_random(theirs, training):
                continue
            cls = getattr(tallow.nn, info.module_cls.__name__)
            ours = cls(*translated(made.args), **translated(made.kwargs)).double()
            assert repr(ours) == repr(theirs)
            if info.is_lazy:
                theirs(*called.args, **called.kwargs)
            ours.load_state_dict(translated(theirs.state_dict()))

            arguments = translated(called.args), translated(called.kwargs)
            got = outcome(ours, *arguments, training, translated)
            copies = [
                x.detach().requires_grad_(x.requires_grad) if torch.is_tensor(x) else x
                for x in called.args
            ]
            expected = outcome(theirs, copies, called.kwargs, training, lambda tensor: tensor)
            # PyTorch rounds Hardsigmoid's slope of 1/6 to float32, even for float64.
            rtol = 2**-24 if cls.__name__ == "Hardsigmoid" else 1e-9
            for a, b in zip(got, expected, strict=True):
                np.testing.assert_allclose(
                    a, b, rtol, 1e-10, err_msg=f"{theirs} {sample.desc}", strict=True
                )
            compared += 1
    assert compared
