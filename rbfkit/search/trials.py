"""The record of a trial, and the table of trials."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import pandas as pd

from rbfkit.search.space import Point

FINAL_FOLD_NAME = "final"  # the fold name of the search on all rows
TRIAL_DTYPES: dict[str, Any] = {
    **dict.fromkeys(("score", "value"), float),
    **dict.fromkeys(("hidden_nodes", "features"), "Int64"),
    **dict.fromkeys(("cell", "error"), "string"),
}


@dataclass
class Trial:
    number: int
    state: Literal["complete", "pruned", "failed"] = "failed"
    score: float | None = None  # by `metric`, on the inner folds that it reached
    value: float | None = None  # by `select_by`
    folds: int = 0
    hidden_nodes: int | None = None
    features: int | None = None
    seconds: float = 0.0
    error: str | None = None
    params: Point = field(default_factory=dict)
    target: str | None = None  # the regression targets of its search, if there are several searches


def convert_trials_to_frame(trials: Sequence[dict[str, Any]], leading: Sequence[str] = ()) -> pd.DataFrame:
    """Return a row for each trial: the columns `leading`, the fields of `Trial`, then each parameter."""
    rows = [trial | {f"params_{name}": value for name, value in trial["params"].items()} for trial in trials]
    params = sorted({name for row in rows for name in row if name.startswith("params_")})
    field_names = [column.name for column in fields(Trial) if column.name not in ("params", "target")]
    if any(trial.get("target") for trial in trials):
        leading = [*leading, "target"]
    frame = pd.DataFrame(rows, columns=[*leading, *field_names, *params])
    return frame.astype({name: dtype for name, dtype in TRIAL_DTYPES.items() if name in frame})


def format_trial_failures(trials: Sequence[dict[str, Any]]) -> str | None:
    errors = [trial["error"] for trial in trials if trial["error"]]
    if not errors:
        return None
    return f"{len(errors):,} of {len(trials):,} trials failed. The first error: {errors[0]}"
