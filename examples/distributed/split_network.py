"""Trains one network whose halves live in two processes.

tallow run --nproc 2 examples/distributed/split_network.py
"""

import sys

from stripes import CLASSES, stripes

import tallow
import tallow.distributed as dist
from tallow import nn

STEPS, BATCH = 60, 32


def main() -> None:
    dist.init_process_group()
    if dist.get_world_size() != 2:
        sys.exit("start this with `tallow run --nproc 2`")
    is_first = dist.get_rank() == 0
    tallow.manual_seed(dist.get_rank())
    if is_first:
        half = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU())
    else:
        half = nn.Sequential(nn.Flatten(), nn.Linear(8 * CLASSES * CLASSES, CLASSES))
    adam = tallow.optim.Adam(half.parameters(), 3e-3)

    for step in range(1, STEPS + 1):
        images, labels = stripes(BATCH, seed=step)
        adam.zero_grad()
        if is_first:
            token = dist.send(half(images), dst=1)
            token.backward()  # waits for the gradient that the second half finds
        else:
            loss = nn.functional.cross_entropy(half(dist.recv(src=0)), labels)
            loss.backward()  # sends that gradient back
            if step == 1 or step % 20 == 0:
                print(f"step {step}: loss {loss.item():.4f}")
        adam.step()


if __name__ == "__main__":
    main()
