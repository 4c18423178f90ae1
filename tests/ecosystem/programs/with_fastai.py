"""fastai's data blocks, Learner and callbacks."""

from pathlib import Path

import cloudpickle
import fastai.vision.all as fast
import torch
from PIL import Image

from programs.support import compared, randn, seeded, small_cnn, stripes, tallow_only

NAMES = ["across", "down", "plain"]


def loaders(block=fast.CategoryBlock, label=fast.parent_label, workers=0, **transforms):
    for index, (pixels, kind) in enumerate(zip(*stripes(30, 16), strict=True)):
        folder = Path("train" if index < 24 else "valid", NAMES[kind])
        folder.mkdir(parents=True, exist_ok=True)
        picture = (60 * pixels + 100).clamp(0, 255).byte().permute(1, 2, 0)
        Image.fromarray(picture.numpy()).save(folder / f"{index:02}.png")
    files = fast.get_image_files(".").sorted(key=lambda path: path.name)
    blocks = fast.DataBlock(
        (fast.ImageBlock, block), get_y=label, splitter=fast.GrandparentSplitter(), **transforms
    )
    return blocks.dataloaders(files, bs=6, num_workers=workers, shuffle=False)


@compared(tolerance=1e-3)
def one_cycle_with_workers_then_export():
    data = loaders(workers=2, batch_tfms=fast.Normalize())
    learner = fast.Learner(data, small_cnn(), metrics=fast.accuracy, cbs=fast.GradientClip(0.5))
    with learner.no_bar():
        learner.fit_one_cycle(2, 0.02)
        history = [list(row) for row in learner.recorder.values]
        learner.save("weights")
        learner.load("weights")
        confusion = fast.ClassificationInterpretation.from_learner(learner).confusion_matrix()
        learner.export("whole.pkl", pickle_module=cloudpickle)
        label, _, probabilities = fast.load_learner("whole.pkl").predict("valid/down/25.png")
    return history, confusion, str(label), probabilities


@compared
def cloudpickle_saves_lambdas_and_local_classes():
    class Scaled(torch.nn.Linear):
        def forward(self, input):
            return self.scale(super().forward(input))

    model, factor = seeded(Scaled(2, 3)), randn(3)
    model.scale = lambda x: torch.nn.functional.relu6(x) * factor
    torch.save([model, model.weight], "model.pt", pickle_module=cloudpickle)
    copy, weight = torch.load("model.pt", weights_only=False)
    return copy(randn(4, 2)), copy.weight is weight


def mask_of(path):
    return (fast.np.array(Image.open(path))[..., 0] > 130).astype("uint8")


@tallow_only
def augmented_training_of_a_unet_lowers_its_loss():
    data = loaders(fast.MaskBlock(["dark", "bright"]), mask_of, batch_tfms=fast.aug_transforms())
    body = torch.nn.Sequential(*(fast.ConvLayer(*sizes, stride=2) for sizes in [(3, 8), (8, 16)]))
    model = fast.DynamicUnet(body, 2, (16, 16), self_attention=False)
    learner = fast.Learner(data, model, metrics=fast.Dice())
    with learner.no_bar():
        before = learner.validate()[0]
        learner.fit(3, 3e-3)
        assert learner.validate()[0] < before
        assert learner.tta(n=1)[0].shape == (6, 2, 16, 16)


@tallow_only
def fine_tuning_with_mixup_moves_the_head_first():
    learner = fast.vision_learner(
        loaders(item_tfms=fast.Resize(32)), fast.resnet18, pretrained=False
    )
    first, last = learner.model[0][0].weight, learner.model[1][-1].weight
    before = first.clone(), last.clone()
    learner.freeze()
    with learner.no_bar():
        learner.fit(1, cbs=[fast.MixUp(), fast.MixedPrecision("bf16")])
    assert torch.equal(first, before[0]) and not torch.equal(last, before[1])
    assert last.isfinite().all()
