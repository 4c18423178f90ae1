"""What the fragments of Python in the docs take for granted. They are appended to this file."""

# ruff: noqa: F401
import tallow
import tallow.nn.functional as F
from tallow import nn
from tallow.nn.functional import cross_entropy
from tallow.utils.data import DataLoader, DistributedSampler, TensorDataset

first_half, second_half = nn.Conv2d(1, 2, 3), nn.Sequential(nn.Flatten(), nn.Linear(8, 10))
model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(8, 10))
optimizer = tallow.optim.SGD(model.parameters(), lr=0.1)

batch = images, labels = tallow.randn(8, 1, 4, 4), tallow.randint(10, (8,))
dataset = TensorDataset(images, labels)
loader = DataLoader(dataset, batch_size=4)


def loss_of(batch):
    return cross_entropy(model(batch[0]), batch[1])


def train_step(images, labels):
    optimizer.zero_grad()
    loss_of((images, labels)).backward()
    optimizer.step()


loss = loss_of(batch)
