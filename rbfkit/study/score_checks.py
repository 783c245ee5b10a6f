"""Compares a study's score with the scores of its baselines and its small model, for every interface."""

import math
from collections.abc import Mapping

from rbfkit.formatting import format_score
from rbfkit.study.records import Score, Summary
from rbfkit.tasks.metrics import METRICS

MAX_LOST_GAIN = 0.2  # the fraction of the model's gain over the dummy that the small model may lose
MAX_CONSISTENTLY_LOST_GAIN = 0.5  # the same within the model's interval, if it is worse in every fold


def find_informative_baselines(metric: str, baselines: Mapping[str, Score], dummy_name: str) -> list[str]:
    """Return the names of the baselines that beat the dummy. The others have learned nothing."""
    loss = METRICS[metric].to_loss
    dummy_loss = loss(baselines[dummy_name].mean) if dummy_name in baselines else math.inf
    return [
        name
        for name, score in baselines.items()
        if loss(score.mean) < dummy_loss and not math.isclose(loss(score.mean), dummy_loss)
    ]


def check_against_dummy(metric: str, score: Score, dummy: Score, dummy_description: str) -> str | None:
    """Return a warning unless `score` halves the dummy's loss, or its entire interval is better.

    The first condition is needed because, with two folds, even a nearly perfect score has a wide interval.
    """
    loss = METRICS[metric].to_loss
    if loss(dummy.mean) <= loss(score.mean):
        return f"The network does no better than always predicting {dummy_description}."
    if score.low <= dummy.mean <= score.high and loss(score.mean) > loss(dummy.mean) / 2:
        return (
            f"The network is not clearly better than always predicting {dummy_description}, "
            f"whose score of {format_score(dummy.mean)} lies within its interval."
        )
    return None


def is_small_model_degraded(summary: Summary) -> bool:
    """Return whether the small model loses much of what the model gains over the dummy, beyond noise."""
    small, score = summary.small, summary.score
    if small is None or not summary.baselines:
        return False

    def compute_loss(value: float) -> float:
        if summary.metric == "r2":  # on the scale of RMSE, so that both metrics give the same result
            return math.sqrt(max(1 - value, 0))
        return METRICS[summary.metric].to_loss(value)

    dummy = next(iter(summary.baselines.values()))  # a plan lists the dummy first
    gain = max(compute_loss(dummy.mean) - compute_loss(score.mean), 0)
    gap = compute_loss(small.score.mean) - compute_loss(score.mean)
    if not score.low <= small.score.mean <= score.high:
        return gap > MAX_LOST_GAIN * gain
    is_always_worse = all(
        compute_loss(small_score) > compute_loss(fold.score)
        for fold, small_score in zip(summary.folds, small.fold_scores, strict=True)
        if fold.score is not None and small_score is not None
    )
    beats_dummy = not score.low <= dummy.mean <= score.high
    return beats_dummy and is_always_worse and gap > MAX_CONSISTENTLY_LOST_GAIN * gain


def check_small_model(summary: Summary) -> list[str]:
    """Return a warning if the small model is too inaccurate to replace the model."""
    if summary.small is None or not is_small_model_degraded(summary):
        return []
    return [
        f"The small model is far behind the model: {summary.metric} {format_score(summary.small.score.mean)} "
        f"against {format_score(summary.score.mean)}. Predict with the model, or raise `search.small_nodes`."
    ]
