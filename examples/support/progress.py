"""A progress bar on a terminal, and a plain line for each quarter of an epoch anywhere else."""

import sys
import time

WIDTH, LINES_PER_EPOCH, SECONDS_BETWEEN_DRAWS = 30, 4, 0.1


class Progress:
    def __init__(self, epochs: int, steps_per_epoch: int) -> None:
        self.epochs, self.steps, self.steps_done = epochs, steps_per_epoch, 0
        self.loss_sum = self.last_drawn = 0.0
        self.started, self.is_terminal = time.monotonic(), sys.stdout.isatty()

    @property
    def fraction(self) -> float:
        """How much of all the epochs is done, from 0 to 1."""
        return self.steps_done / (self.epochs * self.steps)

    def is_due(self, step: int) -> bool:
        if self.is_terminal:
            return step == self.steps or time.monotonic() - self.last_drawn >= SECONDS_BETWEEN_DRAWS
        return LINES_PER_EPOCH * step // self.steps > LINES_PER_EPOCH * (step - 1) // self.steps

    def advance(self, loss: float) -> None:
        epoch, step = self.steps_done // self.steps + 1, self.steps_done % self.steps + 1
        self.steps_done += 1
        self.loss_sum = loss if step == 1 else self.loss_sum + loss
        if not self.is_due(step):
            return
        self.last_drawn = time.monotonic()
        bar = f"[{'#' * (WIDTH * step // self.steps):.<{WIDTH}}] " if self.is_terminal else ""
        print(
            f"epoch {epoch}/{self.epochs} {bar}{100 * step // self.steps:3}%  "
            f"loss {self.loss_sum / step:.4f}  {self.last_drawn - self.started:.0f} s",
            end="\r" if self.is_terminal and step < self.steps else "\n",
            flush=True,
        )
