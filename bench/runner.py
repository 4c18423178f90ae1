"""Trains one workload in one framework, as a contender of compare.py."""

import argparse
import math

import numpy as np
from contender import serve
from other_workloads import OTHERS
from recurrent_workloads import RECURRENT
from torchvision_workloads import TORCHVISION
from workloads import ALL, framework, noise

KNOWN = ALL | OTHERS | RECURRENT | TORCHVISION


def share_weights(model):
    """Replaces the framework's own random weights with ones that every framework gets."""
    with framework.no_grad():
        for seed, (name, parameter) in enumerate(model.named_parameters(), 2):
            values = noise(*parameter.shape, seed=seed)
            if values.dim() > 1:
                parameter.copy_(values / math.sqrt(values[0].numel()))
            else:
                parameter.copy_(values / 10 + (1 if name.endswith("weight") else 0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=KNOWN)
    parser.add_argument("--channels-last", action="store_true")
    args = parser.parse_args()

    model, batch, loss_of = KNOWN[args.workload]()
    share_weights(model)
    layout = {4: framework.channels_last, 5: framework.channels_last_3d}.get(batch.dim())
    if args.channels_last and layout:
        model.to(memory_format=layout)
        batch = batch.contiguous(memory_format=layout)
    sgd = framework.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)

    def train_step():
        sgd.zero_grad()
        loss = loss_of(batch)
        loss.backward()
        sgd.step()
        return loss.item()

    first_loss = train_step()
    norms = [np.linalg.norm(p.grad.numpy().astype(np.float64)) for p in model.parameters()]
    train_step()  # fills caches, which the first step may not have
    serve({"loss": first_loss, "gradient_norm": math.hypot(*norms)}, train_step)


if __name__ == "__main__":
    main()
