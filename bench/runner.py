"""Trains one workload in one framework, on behalf of compare.py.

Writes a line of JSON about its first step. Then, for each line that it reads, trains for that many
seconds and writes another.
"""

import argparse
import json
import math
import resource
import sys
import time

import numpy as np
from other_workloads import OTHERS
from workloads import ALL, framework, noise


def share_weights(model):
    """Replaces the framework's own random weights with ones that every framework gets."""
    with framework.no_grad():
        for seed, (name, parameter) in enumerate(model.named_parameters(), 2):
            values = noise(*parameter.shape, seed=seed)
            if values.dim() > 1:
                parameter.copy_(values / math.sqrt(values[0].numel()))
            else:
                parameter.copy_(values / 10 + (1 if name.endswith("weight") else 0))


def report(**findings):
    print(json.dumps(findings), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=ALL | OTHERS)
    parser.add_argument("--channels-last", action="store_true")
    args = parser.parse_args()

    model, batch, loss_of = (ALL | OTHERS)[args.workload]()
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
    report(loss=first_loss, gradient_norm=math.hypot(*norms))

    for seconds in map(float, sys.stdin):
        steps, started = 0, time.perf_counter()
        while not steps or time.perf_counter() - started < seconds:
            train_step()
            steps += 1
        ms = 1000 * (time.perf_counter() - started) / steps
        report(ms=ms, peak_mb=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


if __name__ == "__main__":
    main()
