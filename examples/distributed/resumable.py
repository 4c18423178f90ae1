"""Data-parallel training that survives a kill: run it again, and it ends on the same weights.

tallow run --nproc 4 examples/distributed/resumable.py checkpoint.pth
"""

import argparse
from pathlib import Path

from stripes import CLASSES, stripes

import tallow
import tallow.distributed as dist
from tallow import nn
from tallow.nn.parallel import DistributedDataParallel
from tallow.utils.data import DataLoader, DistributedSampler, TensorDataset

EPOCHS, BATCH = 4, 16


def network() -> nn.Module:
    features = nn.Conv2d(1, 8, 3, padding=1, bias=False), nn.SyncBatchNorm(8), nn.ReLU()
    head = nn.Flatten(), nn.Dropout(0.2), nn.Linear(8 * CLASSES * CLASSES, CLASSES)
    return nn.Sequential(*features, *head)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a path that every rank can read")
    path = parser.parse_args().checkpoint
    dist.init_process_group()
    rank, size = dist.get_rank(), dist.get_world_size()

    tallow.manual_seed(0)
    model = DistributedDataParallel(network())
    sgd = tallow.optim.SGD(model.parameters(), 0.02, momentum=0.9)
    epochs_done = 0
    if path.exists():
        saved = tallow.load(path)
        model.module.load_state_dict(saved["model"])
        sgd.load_state_dict(saved["optimizer"])
        epochs_done = saved["epochs"]

    data = TensorDataset(*stripes(256, seed=0))
    sampler = DistributedSampler(data)
    for epoch in range(epochs_done, EPOCHS):
        # The order and the dropout follow from the epoch, so no random state needs saving.
        sampler.set_epoch(epoch)
        tallow.manual_seed(epoch * size + rank)
        for images, labels in DataLoader(data, BATCH, sampler=sampler):
            sgd.zero_grad()
            loss = nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            sgd.step()
        dist.all_reduce(loss, dist.ReduceOp.AVG)
        if rank == 0:
            state = {"model": model.module.state_dict(), "optimizer": sgd.state_dict()}
            tallow.save({**state, "epochs": epoch + 1}, path)  # replaces the file in one step
            print(f"epoch {epoch + 1}: loss {loss.item():.4f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
