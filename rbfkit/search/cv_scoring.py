"""The inner score of a network, from its outputs on the inner folds' held-out rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from rbfkit.components.contracts import Arrays
from rbfkit.dataset.dataset import Dataset
from rbfkit.numerics.arrays import Array
from rbfkit.tasks.metrics import METRICS, ScoringTargets
from rbfkit.training.context import FitContext
from rbfkit.training.spec import NetworkSpec


class _LazyArrays(Mapping[str, Array]):
    """Arrays that are fitted on first access. A decision by the largest output never accesses them."""

    def __init__(self, fit: Callable[[], Arrays]) -> None:
        self._fit = cache(fit)

    def __getitem__(self, name: str) -> Array:
        return self._fit()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fit())

    def __len__(self) -> int:
        return len(self._fit())


@dataclass(frozen=True)
class CVScorer:
    contexts: Sequence[FitContext]
    validation_sets: Sequence[Dataset]
    cumulative_targets: Sequence[ScoringTargets]  # of the first fold, of the first two together, and so on

    @classmethod
    def from_contexts(cls, contexts: Sequence[FitContext]) -> CVScorer:
        tests = [context.test for context in contexts if context.test]
        Y, weights = np.concatenate([t.Y for t in tests]), np.concatenate([t.row_weights for t in tests])
        ends = np.cumsum([len(test) for test in tests])
        targets = [tests[0].task.build_scoring_targets(Y[:end], weights[:end]) for end in ends]
        return cls(contexts, tests, targets)

    def make_score_function(self, spec: NetworkSpec, outputs: Sequence[Array]) -> Callable[[str], float]:
        """Return a function from a metric's name to its pooled score on the first `len(outputs)` folds.

        Each fold's output layer is fitted on the other folds, or on itself if it is the only fold.
        """
        folds = self.validation_sets
        layer = spec.build_output_layer(self.contexts[0].bounded_task)

        def fit_layer(index: int) -> Arrays:
            others = [other for other in range(len(outputs)) if other != index] or [index]
            parts = [(outputs[i], folds[i].Y, folds[i].row_weights) for i in others]
            return layer.fit(*map(np.concatenate, zip(*parts, strict=True)))

        layers = [replace(layer, fitted=_LazyArrays(partial(fit_layer, i))) for i in range(len(outputs))]

        @cache
        def compute_score(name: str) -> float:
            metric = METRICS[name]
            y_pred = [layers[i].predict_part(metric.prediction_part, outputs[i]) for i in range(len(outputs))]
            return metric.compute_score(self.cumulative_targets[len(outputs) - 1], np.concatenate(y_pred))

        return compute_score
