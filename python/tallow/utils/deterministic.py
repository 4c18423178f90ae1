"""A setting of PyTorch's deterministic mode, which programs may change to no effect."""

# tallow never fills new tensors in that mode. `backends.set_guard` fills them with NaN.
fill_uninitialized_memory = False
