"""Runs the checks named as MODULE.FUNCTION, and has rank 0 list those that every rank passed."""

import importlib
import sys

import tallow.distributed as dist

dist.init_process_group("gloo")
for name in sys.argv[1:]:
    module, _, function = name.partition(".")
    getattr(importlib.import_module(f"on_ranks.{module}"), function)(
        dist.get_rank(), dist.get_world_size()
    )
    dist.barrier()
    if dist.get_rank() == 0:
        print("passed", name, flush=True)
dist.destroy_process_group()
