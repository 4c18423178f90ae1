"""Runs every program, and pickles what each reported to the file named by the argument."""

import pickle
import sys
import traceback
import warnings

import torch
from reports import plain

from everyday import classifying, dense, generating, support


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
