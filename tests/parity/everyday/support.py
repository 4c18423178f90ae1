"""Random values that are the same in either framework."""

import numpy as np
import torch


def restart():
    np.random.seed(0)


def randn(*shape):
    return torch.from_numpy(np.random.standard_normal(shape)).float()


def rand(*shape):
    return torch.from_numpy(np.random.random_sample(shape)).float()


def randint(high, *shape):
    return torch.from_numpy(np.random.randint(high, size=shape))


def seeded(model):
    """Replaces the parameters that a layer draws at random, and the vectors of spectral norm."""
    for name, tensor in model.state_dict().items():
        if tensor.dim() > 1:
            tensor.copy_(randn(*tensor.shape) / tensor[0].numel() ** 0.5)
        elif name.endswith(("bias", "_u", "_v")):
            tensor.copy_(randn(*tensor.shape) / 4)
    return model


def gradients(model):
    return {name: param.grad for name, param in model.named_parameters()}
