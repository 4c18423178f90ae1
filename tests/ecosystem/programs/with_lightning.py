"""Lightning's Trainer and Fabric, with torchmetrics and torchinfo."""

import copy
import csv
import subprocess
import sys
from pathlib import Path

import lightning
import onnxruntime
import torch
import torchinfo
import torchmetrics
from lightning.pytorch import callbacks, loggers
from lightning.pytorch.tuner import Tuner
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import classification, image, regression

from programs.lightning_models import QUIET, Classifier, train_in_every_way
from programs.support import compared, rand, randint, randn, small_cnn, stripes, tallow_only


def loader_of(count, **options):
    return DataLoader(TensorDataset(*stripes(count)), batch_size=6, **options)


@compared
def fitting_with_workers_then_resuming():
    train = loader_of(24, num_workers=2, persistent_workers=True)
    held_out, start = loader_of(12, num_workers=1), Classifier().state_dict()

    def fit(epochs, folder, resumed=None):
        model = Classifier()
        model.load_state_dict(start)
        keeper = callbacks.ModelCheckpoint(folder, monitor="val/loss", save_last=True)
        watchers = [callbacks.EarlyStopping("val/loss"), callbacks.LearningRateMonitor()]
        trainer = lightning.Trainer(
            max_epochs=epochs,
            gradient_clip_val=0.2,
            accumulate_grad_batches=2,
            log_every_n_steps=1,
            callbacks=[keeper, *watchers],
            logger=[loggers.CSVLogger(folder), loggers.TensorBoardLogger(folder, "board")],
        )
        trainer.fit(model, train, held_out, ckpt_path=resumed)
        return trainer

    whole = fit(3, "whole")
    fit(1, "parts")
    rest = fit(3, "parts", "parts/last.ckpt")
    torch.testing.assert_close(rest.model.state_dict(), whole.model.state_dict())
    best = Classifier.load_from_checkpoint(whole.checkpoint_callback.best_model_path)
    with open("whole/lightning_logs/version_0/metrics.csv") as file:
        rows = [{k: float(v) for k, v in sorted(row.items()) if v} for row in csv.DictReader(file)]
    board = EventAccumulator("whole/board/version_0").Reload()
    return [
        rows,
        [point.value for point in board.Scalars("val/accuracy")],
        dict(best.hparams),
        whole.test(best, held_out),
        whole.predict(best, held_out),
    ]


@compared(tolerance=2e-2)
def mixed_and_half_precision():
    for precision in "bf16-mixed", "bf16-true", "64-true":
        model, data = Classifier(), loader_of(12)
        trainer = lightning.Trainer(max_epochs=1, precision=precision, **QUIET)
        trainer.fit(model, data, data)
        yield trainer.callback_metrics["val/loss"], trainer.predict(model, data)[0]


@compared
def callbacks_that_change_the_model():
    for callback in [
        callbacks.StochasticWeightAveraging(0.05, swa_epoch_start=1, annealing_epochs=1),
        callbacks.ModelPruning(
            "l1_unstructured", amount=lambda epoch: 0.2 * (epoch == 0), parameter_names=["weight"]
        ),
        callbacks.GradientAccumulationScheduler({1: 2}),
        callbacks.EMAWeightAveraging(decay=0.5),
    ]:
        model = Classifier()
        lightning.Trainer(max_epochs=3, callbacks=[callback], **QUIET).fit(model, loader_of(12))
        yield dict(sorted(model.state_dict().items()))


@compared
def tuning_and_debugging():
    model, data = Classifier(), loader_of(12)
    trainer = lightning.Trainer(max_epochs=1, detect_anomaly=True, profiler="simple", **QUIET)
    search = Tuner(trainer).lr_find(model, data, max_lr=0.1, num_training=14)
    trainer.fit(model, data)
    summary = lightning.pytorch.utilities.model_summary.ModelSummary(model, max_depth=2)
    return search.results, model.hparams.lr, summary.out_sizes, summary.total_flops


@compared
def fabric():
    fabric = lightning.Fabric(accelerator="cpu", precision="32-true")
    with fabric.init_module(empty_init=True):
        model = small_cnn()
    model, optimizer = fabric.setup(model, torch.optim.SGD(model.parameters(), 0.1, 0.9))
    for images, labels in fabric.setup_dataloaders(loader_of(18)):
        optimizer.zero_grad()
        fabric.backward(cross_entropy(model(images), labels))
        fabric.clip_gradients(model, optimizer, max_norm=0.1)
        optimizer.step()
    fabric.save("state.ckpt", {"model": model, "optimizer": optimizer})
    restored = small_cnn()
    fabric.load("state.ckpt", {"model": restored})
    return restored.state_dict()


@tallow_only
def a_compiled_model_trains_as_a_plain_one():
    data, plain = loader_of(12), Classifier()
    compiled = torch.compile(copy.deepcopy(plain))
    for model in plain, compiled:
        lightning.Trainer(max_epochs=1, **QUIET).fit(model, data)
    torch.testing.assert_close(compiled._orig_mod.state_dict(), plain.state_dict())


@tallow_only
def two_ranks_train_as_one_process_does():
    script = [sys.executable, "-m", "programs.lightning_models"]
    subprocess.run(script, check=True, timeout=600)
    alone = train_in_every_way(devices=1)
    for rank in range(2):
        torch.testing.assert_close(torch.load(f"rank{rank}.pt"), alone, rtol=1e-4, atol=1e-5)
    assert len(list(Path("checkpoints2").iterdir())) == 1


@compared
def metrics():
    labels, pictures, values = randint(4, 40), rand(2, 3, 24, 24), randn(30)
    scores = randn(40, 4) + torch.eye(4)[labels]
    kinds = ["F1Score", "AUROC", "AveragePrecision", "CohenKappa", "JaccardIndex", "ROC"]
    together = torchmetrics.MetricCollection(
        {kind: getattr(classification, f"Multiclass{kind}")(4) for kind in kinds}
    )
    for part in zip(scores.chunk(3), labels.chunk(3), strict=True):
        together.update(*part)
    yield together.clone(prefix="copy/").compute()
    for metric in image.StructuralSimilarityIndexMeasure(), image.UniversalImageQualityIndex():
        yield metric(pictures.sqrt(), pictures)
    for kind in "KendallRankCorrCoef", "ExplainedVariance", "ConcordanceCorrCoef":
        yield getattr(regression, kind)()(values + randn(30), values)
    yield (1 - torchmetrics.MeanMetric())(values)


@compared
def summary_by_torchinfo():
    columns = ["input_size", "output_size", "num_params", "mult_adds", "trainable"]
    summary = torchinfo.summary(small_cnn(), (2, 3, 8, 8), col_names=columns, verbose=0)
    return str(summary), summary.total_mult_adds, summary.total_output_bytes


@tallow_only
def a_model_in_training_is_exported_for_evaluation():
    model, images = Classifier(), stripes(3)[0]
    model.to_onnx("model.onnx", images[:1], input_names=["x"], dynamic_axes={"x": [0]})
    model.to_torchscript("script.pt")
    assert model.training
    model.to_torchscript("trace.pt", "trace", images[:1])
    session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
    found = [torch.from_numpy(session.run(None, {"x": images.numpy()})[0])]
    for loaded in map(torch.jit.load, ("script.pt", "trace.pt")):
        assert not loaded.training
        found.append(loaded(images))
    torch.testing.assert_close(found, [model.eval()(images)] * 3)
