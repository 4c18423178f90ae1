"""Writes rarities.pkl into the current folder: the forms that write.py and objects.py leave out."""

import io
import pickle
from pathlib import Path

import tallow
from tallow import nn


class Training(io.BytesIO):
    """Changes a weight whenever it is written to, as another thread might."""

    weight = tallow.zeros(4)

    def write(self, data):
        self.weight.add_(1)
        return super().write(data)


def by_save(value, stream, **options):
    tallow.save(value, stream, **options)
    return stream.getvalue()


generator = tallow.Generator("cuda").manual_seed(2**63 + 11)
tallow.rand(5, generator=generator)
grid = tallow.arange(6.0).view(2, 3)
noted = nn.Parameter(grid.clone())
noted.note = "n"
values = {
    "generator": generator,
    "state": generator.get_state(),
    "next_draws": tallow.randint(1 << 30, (3,), generator=generator.clone_state()).tolist(),
    "views": [grid, grid.t()[1:], grid[:0], grid[1, 1].bfloat16()],
    "noted": noted,
    "buffer": nn.Buffer(grid.clone(), persistent=False),
    "lazy": nn.LazyLinear(2),
    "compiled": tallow.compile(nn.ReLU()),
}
files = {
    "zip": by_save(values, io.BytesIO()),
    "legacy": by_save(values, io.BytesIO(), _use_new_zipfile_serialization=False),
    "pickle": pickle.dumps(values),
    "during training": by_save(Training.weight, Training()),
}
Path("rarities.pkl").write_bytes(pickle.dumps(files, 4))
