"""LightningModules. As a script, this trains them on two ranks, which Lightning starts."""

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics.classification import MulticlassAccuracy

from programs.support import restart, small_cnn, stripes

SILENT = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
QUIET = SILENT | {"enable_checkpointing": False}


class Classifier(lightning.LightningModule):
    def __init__(self, lr=0.05, has_batch_norm=True):
        super().__init__()
        self.save_hyperparameters()
        self.network = small_cnn() if has_batch_norm else small_cnn(torch.nn.InstanceNorm2d)
        self.accuracy = MulticlassAccuracy(3)
        self.example_input_array = torch.zeros(1, 3, 8, 8)

    def forward(self, images):
        return self.network(images)

    def training_step(self, batch):
        loss = cross_entropy(self(batch[0]), batch[1])
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch):
        scores = self(batch[0])
        self.accuracy.update(scores, batch[1])
        self.log("val/loss", cross_entropy(scores, batch[1]), sync_dist=True)
        self.log("val/accuracy", self.accuracy)

    test_step = validation_step

    def predict_step(self, batch):
        return self(batch[0])

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), self.hparams.lr, momentum=0.9)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.8)]


class SteppedByHand(Classifier):
    """Runs two backward passes within each step, as a GAN does."""

    def __init__(self, **options):
        super().__init__(**options)
        self.automatic_optimization = False

    def training_step(self, batch):
        for images in batch[0], batch[0].flip(1):
            self.optimizers().zero_grad()
            self.manual_backward(cross_entropy(self(images), batch[1]))
            self.optimizers().step()


def train_in_every_way(devices):
    """The ranks share out each batch, so their number changes nothing."""
    restart()
    data = DataLoader(TensorDataset(*stripes(24)), batch_size=12 // devices, num_workers=1)
    whole = DataLoader(data.dataset, batch_size=24 // devices)
    shared = {
        "devices": devices,
        "accelerator": "cpu",
        "strategy": "ddp" if devices > 1 else "auto",
    }
    keeper = ModelCheckpoint(f"checkpoints{devices}", monitor="val/loss")
    model, by_hand = Classifier(has_batch_norm=False), SteppedByHand(has_batch_norm=False)
    # Lightning's sampler shuffles the ranks' data, so each update takes all of it.
    trainer = lightning.Trainer(
        max_epochs=3, accumulate_grad_batches=2, callbacks=[keeper], **shared, **SILENT
    )
    trainer.fit(model, data, whole)
    scores = trainer.test(model, whole, ckpt_path="best", verbose=False)
    lightning.Trainer(max_epochs=2, **shared, **QUIET).fit(by_hand, whole)
    return model.state_dict(), scores, by_hand.state_dict()


if __name__ == "__main__":
    results = train_in_every_way(devices=2)
    torch.save(results, f"rank{torch.distributed.get_rank()}.pt")
