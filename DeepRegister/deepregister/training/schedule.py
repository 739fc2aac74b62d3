"""The paper's schedule: divide the rate on a plateau, and stop on a longer one."""

from dataclasses import dataclass, field

DECAY_AFTER_EPOCHS = 50  # an epoch is the stretch from one validation to the next
STOP_AFTER_EPOCHS = 100
DECAY = 0.1


@dataclass
class Schedule:
    """Everything follows from the validation losses, so those are all that a checkpoint holds."""

    losses: list[float] = field(default_factory=list)  # the first is from before training

    @property
    def epochs_without_gain(self) -> int:
        return len(self.losses) - 1 - self.losses.index(min(self.losses))

    @property
    def converged(self) -> bool:
        return self.epochs_without_gain >= STOP_AFTER_EPOCHS

    @property
    def rate_factor(self) -> float:
        factor, best_epoch = 1.0, 0
        for epoch, loss in enumerate(self.losses):
            if loss < self.losses[best_epoch]:
                best_epoch = epoch
            elif epoch - best_epoch == DECAY_AFTER_EPOCHS:
                factor *= DECAY
        return factor
