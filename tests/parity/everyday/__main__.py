"""Runs every program, and pickles what each reported to the file named by the argument."""

import pickle
import sys
import traceback
import warnings

import torch

from everyday import classifying, dense, generating, support


def plain(value):
    if torch.is_tensor(value):
        return {"dtype": str(value.dtype), "values": value.detach().double().numpy().copy()}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def reports_of(program):
    support.restart()
    try:
        return [plain(report) for report in program()]
    except Exception:
        return traceback.format_exc()


warnings.simplefilter("ignore")
torch.set_num_threads(1)
programs = [*classifying.PROGRAMS, *dense.PROGRAMS, *generating.PROGRAMS]
with open(sys.argv[1], "wb") as file:
    pickle.dump({program.__name__: reports_of(program) for program in programs}, file)
