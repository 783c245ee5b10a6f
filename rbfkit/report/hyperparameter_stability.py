"""The stability of the selected hyperparameters across outer folds, and their effect on the inner score."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rbfkit.inspection.spec_formatting import list_members
from rbfkit.search.space import Options, SpaceNode, collect_leaves
from rbfkit.study.records import Summary
from rbfkit.tasks.metrics import METRICS
from rbfkit.training.spec import NetworkSpec

MIN_EFFECT_TRIALS = 8


@dataclass(frozen=True)
class SettingStability:
    """The distribution of one setting over the folds' networks, weighted by their ensemble weights."""

    setting: str
    proportions: list[tuple[str, float]]  # (value, proportion), descending; empty if min_median_max is set
    min_median_max: tuple[float, float, float] | None  # for a numeric setting with more than three values


@dataclass(frozen=True)
class SettingEffect:
    setting: str
    variance_fraction: float  # of the variance in the trials' ranks
    best_value: str  # the value, or the range, whose trials ranked best


def compute_stability(summary: Summary) -> list[SettingStability]:
    """Return the distribution of each setting that varies among the networks of the outer folds."""
    members = (member for fold in summary.folds for member in list_members(fold.network))
    networks = [(weight, dict(_flatten_settings(network))) for weight, network in members]
    defaults, results = dict(_flatten_settings(NetworkSpec().to_dict())), []
    for key in dict.fromkeys(key for _, settings in networks for key in settings):
        values = [(settings[key], weight) for weight, settings in networks if key in settings]
        distinct = {str(value) for value, _ in values}
        if len(distinct) == 1 and (len(values) == len(networks) or key in defaults or "." in key):
            continue
        if len(distinct) > 3 and all(type(value) in (int, float) for value, _ in values):
            numbers, weights = np.array(values).T
            median = np.quantile(numbers, 0.5, weights=weights, method="inverted_cdf")
            results.append(SettingStability(key, [], (numbers.min(), float(median), numbers.max())))
            continue
        total, proportions = sum(weight for _, weight in values), defaultdict[str, float](float)
        for value, weight in values:
            proportions[format_setting_value(value)] += weight / total
        results.append(SettingStability(key, sorted(proportions.items(), key=lambda pair: -pair[1]), None))
    return results


def compute_setting_effects(
    summary: Summary, trials: pd.DataFrame, space: SpaceNode, families: list[str]
) -> list[SettingEffect]:
    """Return each parameter's ω² in a one-way ANOVA of the trials' ranks within their searches.

    Numeric parameters are binned into quartiles. A conditional parameter uses only the trials that set it.
    """
    trials = trials[trials["value"].notna()]
    losses = trials["value"].astype(float).map(METRICS[summary.study["search"]["select_by"]].to_loss)
    search_keys = [trials[name].astype(str) for name in ("repeat", "fold", "target") if name in trials]
    ranks = losses.groupby(search_keys).rank(pct=True)
    total, effects = float(((ranks - ranks.mean()) ** 2).sum()), []
    for name, leaf in collect_leaves(space).items():
        values = trials.get(f"params_{name}", pd.Series()).dropna()
        if len(values) < MIN_EFFECT_TRIALS or values.nunique() < 2 or total < 1e-12:
            continue
        use_quartiles = values.dtype.kind in "fi" and values.nunique() > 4
        bins = (values.rank(method="min") - 1) * 4 // len(values) if use_quartiles else values
        y = ranks[values.index]
        groups, fitted = y.groupby(bins).mean(), y.groupby(bins).transform("mean")
        noise = ((y - fitted) ** 2).sum() / max(len(y) - len(groups), 1)
        between = ((fitted - y.mean()) ** 2).sum() - (len(groups) - 1) * noise
        best = values[bins == groups.idxmin()]
        best_value = " to ".join(dict.fromkeys(map(format_setting_value, (best.min(), best.max()))))
        if isinstance(leaf, Options) and not leaf.path.setting and leaf.name == "network":
            best_value = families[int(best_value)]
        label, number = leaf.path.label, leaf.path.family_number
        if number and number <= len(families):
            label += f" ({families[number - 1]})"
        effects.append(SettingEffect(label, max(between, 0) / total, best_value))
    return sorted(effects, key=lambda effect: -effect.variance_fraction)


def format_setting_value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "not set" if value is None else str(value)


def _flatten_settings(network: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield (key, value) pairs. A component's settings are prefixed with its name, as in `scc.rho`."""
    for key, value in network.items():
        if key == "costs":  # not searched, and equal in every network
            continue
        if key == "encoders":
            for column, encoder in value.items():
                prefix = f"encoders.{column}"
                yield prefix, encoder["name"]
                yield from ((f"{prefix}.{name}", encoder[name]) for name in encoder if name != "name")
            continue
        if not isinstance(value, Mapping | list):
            yield key, value
            continue
        steps = value if isinstance(value, list) else [value]
        yield key, " + ".join(step["name"] for step in steps) or "none"
        for step in steps:
            yield from ((f"{step['name']}.{name}", step[name]) for name in step if name != "name")
