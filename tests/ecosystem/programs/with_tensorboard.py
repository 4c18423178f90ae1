"""What the writer logs, as TensorBoard's own reader finds it."""

import io
import os
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from google.protobuf import json_format, text_format
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig
from tensorboard.util.tensor_util import make_ndarray
from torch.utils.tensorboard import SummaryWriter

from programs.support import compared, rand, randint, randn, tallow_only


def values_in(folder):
    for path in sorted(Path(folder).glob("*tfevents*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            yield from ((event.step, value) for value in event.summary.value)


def pixels_of(data):
    return np.array(Image.open(io.BytesIO(data)).convert("RGB"))


def described(value):
    fields = json_format.MessageToDict(value)
    if value.HasField("image"):
        fields["image"]["encodedImageString"] = pixels_of(value.image.encoded_image_string)
    if value.tag.startswith("_hparams_"):  # whose map has no fixed order
        content = HParamsPluginData.FromString(value.metadata.plugin_data.content)
        fields["metadata"] = json_format.MessageToJson(content, sort_keys=True)
    return fields


def events_in(folder):
    return [(step, described(value)) for step, value in values_in(folder)]


@compared
def numbers_and_text():
    weight = randn(4, 5).requires_grad_()
    with SummaryWriter("log") as writer:
        writer.add_scalar("loss", weight.square().mean(), 3)
        writer.add_scalar("half", weight[0, :1].bfloat16(), torch.tensor(4))
        writer.add_scalar("exact", 0.1, 5, new_style=True, double_precision=True)
        writer.add_scalars("a/b", {"first": weight[0, 0], "second": np.float32(2)}, 6)
        writer.add_tensor("weight", weight.detach(), 7)
        writer.add_tensor("labels", torch.arange(3), 7)
        writer.add_text("note", "*très* bien", 8)
        writer.add_custom_scalars({"c": {"t": ["Multiline", ["a"]], "u": ["Margin", [*"abc"]]}})
    writer.add_scalar("after closing", 1, 9)
    writer.close()
    return [events_in(folder) for folder in ("log", "log/a_b_first", "log/a_b_second")]


@compared
def histograms_and_curves():
    values, labels, scores = randn(300), randint(2, 50), rand(50)
    with SummaryWriter("log") as writer:
        writer.add_histogram("usual", values.requires_grad_(), 1)
        writer.add_histogram("auto", values, 1, bins="auto")
        writer.add_histogram("merged", values, 1, bins=23, max_bins=5)
        writer.add_histogram("counts", labels, 1)
        writer.add_histogram_raw("raw", 0, 2, 3, 3, 5, [1, 2], [1, 2], 1)
        writer.add_pr_curve("curve", labels, scores, 2, num_thresholds=9)
        writer.add_pr_curve("weighted", labels, scores, 2, weights=rand(50).numpy())
        writer.add_pr_curve_raw("given", *rand(6, 4).numpy(), 2, num_thresholds=4)
    return events_in("log")


@compared
def pictures_sound_and_meshes():
    figure = plt.figure(figsize=(1, 1), dpi=30)
    figure.add_artist(plt.Circle((0.5, 0.5), 0.3))
    with SummaryWriter("log") as writer:
        writer.add_image("colour", 1.4 * rand(3, 5, 7) - 0.2, 1)
        writer.add_image("bytes", randint(256, 5, 7, 3).byte(), 1, dataformats="HWC")
        writer.add_image("grey", rand(7, 5), 1, dataformats="WH")
        writer.add_images("grid", rand(11, 1, 4, 3), 1)
        writer.add_figure("figure", figure, 1)
        writer.add_audio("sound", 2 * rand(1, 40) - 1, 2, sample_rate=8000)
        writer.add_mesh("mesh", rand(1, 4, 3), randint(256, 1, 4, 3), randint(4, 1, 2, 3), {"a": 1})
    return events_in("log")


@compared
def hyperparameters():
    settings = {"lr": 0.1, "depth": 3, "norm": "batch", "flip": True, "unset": None}
    settings["scale"] = torch.tensor([0.5])
    with SummaryWriter("log") as writer:
        domains = {"depth": [2, 3], "norm": ["batch", "group"]}
        writer.add_hparams(settings, {"accuracy": torch.tensor(0.75)}, domains, "first", 4)
    return events_in("log/first")


@compared
def embeddings():
    with SummaryWriter("log") as writer:
        writer.add_embedding(randn(5, 3), [*"abcde"], rand(5, 3, 4, 4), 2, tag="a/b")
        writer.add_embedding(randn(2, 2), [(1, "x"), (2, "y")], metadata_header=["id", "name"])
    config = text_format.Parse(Path("log/projector_config.pbtxt").read_text(), ProjectorConfig())
    tables = {str(path): path.read_text() for path in sorted(Path("log").rglob("*.tsv"))}
    sprite = Path("log", config.embeddings[0].sprite.image_path).read_bytes()
    return str(config), tables, pixels_of(sprite)


@compared
def resuming_hides_the_later_events():
    for purge_step, steps in (None, range(5)), (2, range(2, 4)):
        with SummaryWriter("log", purge_step=purge_step) as writer:
            for step in steps:
                writer.add_scalar("loss", step + 10 * bool(purge_step), step)
        for path in Path("log").glob("events*"):  # in order, though both are of one second
            path.rename(f"log/{purge_step or 0}.tfevents")
    points = EventAccumulator("log").Reload().Scalars("loss")
    assert [point.value for point in points] == [0, 1, 12, 13]
    return [point.step for point in points]


@tallow_only
def boxes_video_and_half_precision():
    clips = torch.eye(3).view(1, 3, 3, 1, 1).expand(2, 3, 3, 4, 5)
    with SummaryWriter("log") as writer:
        boxes = torch.tensor([[4.0, 4, 36, 30]])
        writer.add_image_with_boxes("boxes", torch.zeros(3, 40, 40), boxes, labels=["a"])
        writer.add_video("video", clips)
        writer.add_tensor("half", torch.tensor([1.5, -2]).half())
    boxed, video, half = (value for _, value in values_in("log"))
    pixels = pixels_of(boxed.image.encoded_image_string)
    assert pixels[30, 20].tolist() == [255, 0, 0] and not pixels[22:28, 20:32].any()
    film = Image.open(io.BytesIO(video.image.encoded_image_string))
    assert (film.n_frames, film.size) == (3, (10, 4))
    film.seek(1)
    assert film.convert("RGB").getpixel((7, 2)) == (0, 255, 0)
    assert make_ndarray(half.tensor).tolist() == [1.5, -2]


@tallow_only
def bad_input_writes_nothing():
    with SummaryWriter("log") as writer:
        for message, write in {
            "one number": lambda: writer.add_scalar("x", torch.ones(2)),
            "empty": lambda: writer.add_histogram("x", torch.tensor([torch.nan])),
            "does not fit": lambda: writer.add_image("x", torch.ones(1, 3, 4, 4)),
            "channels": lambda: writer.add_image("x", torch.ones(8, 8, 3)),
            "rows": lambda: writer.add_embedding(torch.ones(2, 2), ["one"]),
            "hyperparameter": lambda: writer.add_hparams({"sizes": [1]}, {}),
        }.items():
            with pytest.raises(ValueError, match=message):
                write()
    assert len(os.listdir("log")) == 1 and not events_in("log")


@tallow_only
def a_writer_that_is_never_closed_loses_nothing():
    program = """
from tallow.utils.tensorboard import SummaryWriter
writer = SummaryWriter("log", max_queue=1000)
for step in range(300):
    writer.add_scalar("loss", step, step)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert [step for step, _ in values_in("log")] == list(range(300))
