"""These tests run other people's libraries on tallow and on PyTorch: run `make test-ecosystem`."""

import os
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "parity"))

# Telemetry, update checks and downloads are off, here and in every process started from here.
os.environ.update(
    DISABLE_SAFETENSORS_CONVERSION="1",
    DISABLE_TELEMETRY="1",
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_UPDATE_CHECK="1",
    HF_HUB_OFFLINE="1",
    NO_ALBUMENTATIONS_UPDATE="1",
    ORT_DISABLE_TELEMETRY="1",
    USE_HUB_KERNELS="NO",
    WANDB_MODE="disabled",
    YOLO_AUTOINSTALL="0",
    YOLO_OFFLINE="1",
)
# The programs run side by side, each on one CPU thread and with no display.
os.environ.update(
    CUDA_VISIBLE_DEVICES="", MPLBACKEND="Agg", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"
)

collect_ignore = ["programs"]
