"""Writes the Python half of a release's files into the current folder. write.c has the other."""

import tallow
from tallow import nn, optim
from tallow.safetensors import save_file

DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"
DTYPES += " uint16 uint32 uint64 complex64 complex128"

model = nn.Sequential(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2))
with tallow.no_grad():
    for tensor in model.state_dict().values():
        tensor.copy_(tallow.arange(1, tensor.numel() + 1).view_as(tensor))
save_file(model.state_dict(), "from_python.safetensors", {"note": "größe"})
tallow.save(model, "model.pth")
tallow.onnx.export(model, (tallow.ones(1, 1, 2, 2),), "model.onnx")

adam = optim.Adam(model.parameters(), lr=0.5)
schedule = optim.lr_scheduler.StepLR(adam, 1, gamma=0.5)
for parameter in model.parameters():
    parameter.grad = tallow.full_like(parameter, 2)
adam.step()
schedule.step()

grid = tallow.arange(6).view(2, 3)
in_each_dtype = {name: grid.to(getattr(tallow, name)) for name in DTYPES.split()}
save_file({k: x for k, x in in_each_dtype.items() if k != "complex128"}, "dtypes.safetensors")

tallow.manual_seed(7)
tallow.rand(5)
checkpoint = {
    "model": model.state_dict(),
    "optimizer": adam.state_dict(),
    "schedule": schedule.state_dict(),
    "random_state": tallow.get_rng_state(),
    "next_draws": tallow.randint(1 << 30, (3,)).tolist(),
    "dtypes": in_each_dtype,
    "views": [grid, grid.t()[1:]],
}
tallow.save(checkpoint, "checkpoint.pth")
