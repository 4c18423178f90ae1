"""YOLO: training, validation, prediction, checkpoints and resuming."""

import csv
import multiprocessing
import re
import shutil
from pathlib import Path

import c_loader
import matplotlib
import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from ultralytics import YOLO, settings
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import OBBModel, SegmentationModel
from ultralytics.utils import USER_CONFIG_DIR
from ultralytics.utils.torch_utils import get_flops

from programs.support import compared, rand, seeded, tallow_only

# Analytics and every logging service are off, and the font is there so that none is downloaded.
settings.update({name: False for name, value in settings.items() if value is True})
FONT = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
shutil.copy(FONT, USER_CONFIG_DIR / "Arial.ttf")

NO_AUGMENTATION = {f"hsv_{part}": 0.0 for part in "hsv"}
NO_AUGMENTATION |= {"translate": 0.0, "scale": 0.0, "fliplr": 0.0, "mosaic": 0.0}


def write_dataset(count=8):
    """Each picture has one bright square, which is red or green."""
    for folder in "images", "labels":
        Path("squares", folder).mkdir(parents=True)
    for index in range(count):
        pixels = np.random.randint(60, size=(64, 64, 3), dtype=np.uint8)
        (left, top), kind = np.random.randint(28, size=2), index % 2
        pixels[top : top + 36, left : left + 36, kind] += 180
        Image.fromarray(pixels).save(f"squares/images/{index}.png")
        box = np.array([left + 18, top + 18, 36, 36]) / 64
        Path(f"squares/labels/{index}.txt").write_text(" ".join(map(str, [kind, *box])))
    text = f"path: {Path('squares').resolve()}\ntrain: images\nval: images\nnames: [red, green]\n"
    Path("squares.yaml").write_text(text)


def with_fixed_start(model):
    """Keeps the priors of the head, and the weights that are never trained."""
    state = model.state_dict().items()
    kept = {k: v.clone() for k, v in state if re.search(r"\.dfl\.|cv[23]\.\d\.2\.bias", k)}
    seeded(model).load_state_dict(kept, strict=False)
    return model


class Interrupted(Exception):
    pass


def with_workers(yolo, seen):
    """On a CPU the trainer turns its workers off, so they are turned on again."""

    def before_loading(trainer):
        trainer.args.workers = 2

    def before_training(trainer):  # The frameworks shuffle differently.
        trainer.train_loader.batch_sampler.sampler.sampler = range(8)

    def after_batch(trainer):
        seen.extend(multiprocessing.active_children())

    yolo.add_callback("on_pretrain_routine_start", before_loading)
    yolo.add_callback("on_pretrain_routine_end", before_training)
    yolo.add_callback("on_train_batch_end", after_batch)
    return yolo


@compared(tolerance=2e-2)  # its checkpoints round to float16
def training_with_workers_then_resuming():
    def fix_start(trainer):
        trainer.ema.ema.load_state_dict(with_fixed_start(trainer.model).state_dict())

    def interrupt(trainer):
        raise Interrupted

    write_dataset()
    first, second = [], []
    yolo = with_workers(YOLO("yolo11n.yaml"), first)
    yolo.add_callback("on_train_start", fix_start)
    yolo.add_callback("on_model_save", interrupt)
    options = {"data": "squares.yaml", "imgsz": 64, "batch": 4, "nbs": 4, "plots": False}
    options |= {"optimizer": "SGD", "lr0": 1e-6, "warmup_epochs": 0, "project": Path.cwd()}
    with pytest.raises(Interrupted):
        yolo.train(epochs=2, pretrained=False, **options, **NO_AUGMENTATION)
    resumed = with_workers(YOLO(yolo.trainer.last), second)
    resumed.train(resume=True)
    assert first and second
    with open(resumed.trainer.csv) as file:
        rows = list(csv.DictReader(file))
    assert [row["epoch"] for row in rows] == ["1", "2"]
    trained = YOLO(resumed.trainer.last)
    scores = trained.val(data="squares.yaml", imgsz=64, plots=False, project=Path.cwd())
    found = trained.predict("squares/images/0.png", imgsz=64, conf=1e-5, max_det=1)[0]
    losses = [{name: float(row[name]) for name in row if "loss" in name} for row in rows]
    return losses, scores.nt_per_class, trained.names, found.boxes.conf.log()


@compared(tolerance=1e-3)
def predicting_with_a_fused_model():
    yolo = YOLO("yolo11n-seg.yaml")
    with_fixed_start(yolo.model)
    flops = get_flops(yolo.model, 64)
    assert flops > 0
    pixels = (rand(70, 90, 3) * 255).byte().numpy()
    found = yolo.predict(pixels, imgsz=96, conf=1e-6, max_det=3, verbose=False)[0]
    assert found.plot().shape == pixels.shape
    return flops, yolo.predictor.model(rand(1, 3, 64, 64))[0]


@compared(tolerance=2e-3)
def losses_for_masks_and_rotated_boxes():
    boxes = torch.tensor([[0.4, 0.5, 0.6, 0.5], [0.6, 0.4, 0.5, 0.7]])
    batch = {"img": rand(2, 3, 96, 96), "batch_idx": torch.arange(2.0), "cls": torch.eye(2)[:, :1]}
    masks = (rand(2, 24, 24) > 0.5).float()
    for kind, name, labels in [
        (SegmentationModel, "yolo11n-seg.yaml", {"bboxes": boxes, "masks": masks}),
        (OBBModel, "yolo11n-obb.yaml", {"bboxes": torch.cat([boxes, rand(2, 1)], 1)}),
    ]:
        model = with_fixed_start(kind(name, nc=2, verbose=False))
        model.args = get_cfg()
        losses = model(batch | labels)[0]
        losses.sum().backward()
        yield losses, model.model[0].conv.weight.grad


@tallow_only
def exported_models_predict_the_same_boxes():
    onnx = {"format": "onnx", "simplify": False, "dynamic": True}
    for options in onnx, {"format": "torchscript"}:
        yolo = YOLO("yolo11n.yaml")
        for layer in yolo.model.modules():  # an untrained network's statistics give no signal
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        yolo.model.train()(rand(4, 3, 128, 128))
        yolo.model.eval()
        exported = YOLO(yolo.export(imgsz=128, **options), task="detect")
        image = rand(1, 3, 96, 160) if options.get("dynamic") else rand(1, 3, 128, 128)
        ours, theirs = (
            each.predict(image, imgsz=list(image.shape[2:]), conf=1e-4, max_det=8)[0].boxes.data
            for each in (yolo, exported)
        )
        assert len(ours) == 8
        torch.testing.assert_close(theirs, ours, rtol=1e-3, atol=0.05)


@compared(tolerance=1e-3)
def its_onnx_file_gives_the_same_boxes_in_onnx_runtime_and_from_c():
    yolo = YOLO("yolo11n.yaml")
    for weight in with_fixed_start(yolo.model).parameters():
        if weight.dim() == 4 and weight.requires_grad:
            weight.data *= 1.5  # so that the image still matters at the head
    path = yolo.export(format="onnx", imgsz=64, dynamic=True, simplify=False)
    images = rand(2, 3, 64, 96).numpy()
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    (theirs,), (ours,) = session.run(None, {"images": images}), c_loader.Model(path)(images)
    np.testing.assert_allclose(ours[:, :4], theirs[:, :4], atol=1e-2)  # pixels
    np.testing.assert_allclose(ours[:, 4:], theirs[:, 4:], rtol=1e-3, atol=1e-6)
    assert np.abs(ours[0, :4] - ours[1, :4]).max() > 0.1, "the boxes depend on the image"
    return [ours[:, :4]]
