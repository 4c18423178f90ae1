"""Writes the pretrained ResNet-18 of finetune.py as an ONNX file, for classify.c and retrain.c.

It needs what finetune.py does, and: pip install onnx
"""

import argparse

from finetune import pretrained

import tallow

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output", nargs="?", default="resnet18.onnx")
tallow.onnx.export(
    pretrained().eval(),
    (tallow.zeros(1, 3, 224, 224),),
    parser.parse_args().output,
    input_names=["image"],
    dynamic_axes={"image": {0: "batch", 2: "height", 3: "width"}},
)
