"""Prunes a trial after some of its inner folds, and a family of networks after its first trials."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

MIN_RELIABLE_FOLD_ROWS = 300  # with this many held-out rows, a single fold ranks trials reliably
MAX_TOP_K = 3
EXPECTED_TUNING_GAIN = 0.05  # relative to the loss


@dataclass
class TrialPruner:
    """Prunes a trial that is worse than the best complete trial and than `top_k` earlier trials.

    One of the earlier trials must have at most twice its nodes. Good small networks therefore complete, which
    shows the accuracy cost of a smaller model.
    """

    top_k: int
    best_losses: list[float] = field(default_factory=list)  # the best finished trial's loss after each fold
    history: dict[int, list[tuple[float, int]]] = field(default_factory=dict)  # by fold: losses and sizes

    @classmethod
    def from_ensemble_size(cls, ensemble_size: int, fold_size: int) -> Self:
        return cls(ensemble_size + 1 if fold_size < MIN_RELIABLE_FOLD_ROWS else min(ensemble_size, MAX_TOP_K))

    def should_prune(self, losses: Sequence[float], node_count: int) -> bool:
        """Record a trial's `losses`, one after each fold so far, and return whether to prune it."""
        earlier = self.history.setdefault(len(losses), [])
        better_sizes = [size for loss, size in earlier if loss < losses[-1]]
        earlier.append((losses[-1], node_count))
        is_dominated = len(better_sizes) >= self.top_k and min(better_sizes) <= 2 * node_count
        return is_dominated and bool(self.best_losses) and losses[-1] > self.best_losses[len(losses) - 1]

    def record_completed(self, losses: list[float]) -> None:
        if not self.best_losses or losses[-1] < self.best_losses[-1]:
            self.best_losses = losses

    def estimate_final_loss(self, losses: Sequence[float]) -> float:
        """Extrapolate a pruned trial's loss to all folds, assuming a constant gap to the best trial."""
        if not self.best_losses:
            return losses[-1]
        return losses[-1] + (self.best_losses[-1] - self.best_losses[len(losses) - 1])


@dataclass
class FamilyPruner:
    """After the warm-up trials, drops each family whose best loss on the first inner fold is an outlier."""

    warmup_trial_count: int | None
    fold_size: int
    best_losses: dict[str | None, float] = field(default_factory=dict)  # by family

    def record_loss(self, family: str | None, loss: float) -> None:
        self.best_losses[family] = min(loss, self.best_losses.get(family, loss))

    def is_outside_margin(self, loss: float) -> bool:
        """Return whether `loss` exceeds the best by more than sampling noise plus the gain of tuning."""
        margin = EXPECTED_TUNING_GAIN + 3 / self.fold_size**0.5
        return self.warmup_trial_count is not None and loss > (1 + margin) * min(self.best_losses.values())

    def should_drop(self, family: str | None, trial_number: int) -> bool:
        if trial_number < (self.warmup_trial_count or 0) or family not in self.best_losses:
            return False
        return self.is_outside_margin(self.best_losses[family])
