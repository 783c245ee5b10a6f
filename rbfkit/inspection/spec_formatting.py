"""Short descriptions of a model's settings. A SpecMapping has the structure of `network.yaml`."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from typing import Any

from rbfkit.data.features import Column
from rbfkit.data.findings import format_list
from rbfkit.formatting import to_printable

SpecMapping = Mapping[str, Any]
MAX_TEXT_LENGTH = 40  # of a displayed string or term of a text column


def list_submodels(model: SpecMapping) -> list[tuple[str, SpecMapping]]:
    """Return the target names and settings of each submodel of `model` or of its teacher, if it has any."""
    targets = model.get("teacher", model).get("targets", [])
    return [(format_list(target["columns"], quote=False), target["network"]) for target in targets]


def list_members(model: SpecMapping) -> list[tuple[float, SpecMapping]]:
    """Return the (weight, network) pairs of `model` or of its teacher, by submodel and descending weight."""
    if submodels := list_submodels(model):
        return [member for _, submodel in submodels for member in list_members(submodel)]
    model = model.get("teacher", model)
    parts = model.get("members") or [{"weight": 1, "network": model}]
    total = sum(part["weight"] for part in parts)
    return sorted(((part["weight"] / total, part["network"]) for part in parts), key=lambda part: -part[0])


def format_spec(model: SpecMapping, row_count: float = math.inf) -> str:
    """Return a one-line description of `model`, which was trained on `row_count` rows.

    Examples: `quantile, lda, kmeans, gaussian, width 0.5` and `average of 3: lda gaussian (2), laplacian`.
    """
    if "teacher" in model:
        return f"distilled from {format_spec(model['teacher'], row_count)}"
    if submodels := list_submodels(model):
        return "; ".join(f"{names}: {format_spec(submodel, row_count)}" for names, submodel in submodels)
    networks = [network for _, network in list_members(model)]
    if len(networks) > 1:
        families = Counter(map(_format_family, networks)).items()
        names = (f"{name} ({count})" if 1 < count < len(networks) else name for name, count in families)
        return f"average of {len(networks)}: {', '.join(names)}"
    (network,) = networks
    parts = [f"{encoder['name']} for {column}" for column, encoder in network.get("encoders", {}).items()]
    if network["scale"] != "standard":
        parts.append(network["scale"])
    for step in network["reducers"]:
        parts.append(f"{step['name']} {step['n_features']}" if step["n_features"] else step["name"])
    uses_all_rows = (network["hidden_nodes"] or 0) >= row_count and not network["ols_nodes"]
    parts.append("every row a centre" if uses_all_rows else network["clusterer"]["name"])
    parts.append(network["basis"]["name"])
    if network["distance"] != "euclidean":
        parts.append(network["distance"])
    width = f"width {float(format(network['width'], '.2g')):g}"
    parts.append("refined" if network["refine"] else _format_learned_kernel(network) or width)
    if network.get("link") == "log":
        parts.append("log")
    size = network["ensemble_size"]
    return ", ".join(parts) + (f" × {size}" if size > 1 else "")


def _format_family(network: SpecMapping) -> str:
    if _format_learned_kernel(network) and not network["refine"]:
        return _format_learned_kernel(network)
    reducers = [step["name"] for step in network["reducers"]]
    distance = "" if network["distance"] == "euclidean" else network["distance"]
    parts = ["refined" if network["refine"] else "", *reducers, distance, network["basis"]["name"]]
    return " ".join(filter(None, parts))


def _format_learned_kernel(network: SpecMapping) -> str:
    """Return the name of a learned kernel, or an empty string if `learn` is unset."""
    if not network.get("learn"):
        return ""
    likelihood = network.get("likelihood")  # a range or unset, in a search space
    is_named = isinstance(likelihood, str) and likelihood not in ("gaussian", "auto")
    return f"learned {likelihood} kernel" if is_named else "learned kernel"


def format_column_value(column: Column, value: float) -> str:
    """Return `value`, a number or a category code of `column`, as text."""
    if math.isnan(value):
        return "missing"
    if column.kind == "text" and value >= 0:
        return format_terms([column.dictionary[int(value)]])
    if column.kind != "numeric":
        return column.dictionary[int(value)] if value >= 0 else "unseen in training"
    if column.quantity == "date":
        return str(date(1970, 1, 1) + timedelta(value))
    digits = 5 if abs(value) < 1000 else 10
    unit = "s" if column.quantity == "duration" else column.unit
    return f"{value:.{digits}g} {unit}".rstrip()


def format_terms(terms: Iterable[str]) -> str:
    """Return the `terms` of a text column in quotation marks, each shortened."""
    return ", ".join(f"“{shorten_text(term)}”" for term in terms)


def shorten_text(text: str) -> str:
    """Return `text` on one line of at most `MAX_TEXT_LENGTH` characters."""
    return to_printable(text if len(text) <= MAX_TEXT_LENGTH else text[: MAX_TEXT_LENGTH - 1].rstrip() + "…")


def format_family_names(families: Sequence[SpecMapping]) -> list[str]:
    """Return a unique name for each entry of a search space's `network.choose`."""
    names = list(map(_format_family_name, families))
    return [
        f"{name} {names[:stop].count(name)}" if names.count(name) > 1 else name
        for stop, name in enumerate(names, 1)
    ]


def _format_family_name(family: SpecMapping) -> str:
    """Return a name made of the fixed settings of `family`; settings that are ranges are ignored."""
    if family.get("learn") and not family.get("refine"):
        parts = [_format_learned_kernel(family)]
    else:
        parts = ["refined"] if family.get("refine") else []
        settings = map(family.get, ("likelihood", "distance", "basis"))
        parts += [value for value in settings if isinstance(value, str)]
    if isinstance(reducers := family.get("reducers"), list):
        parts += [step["name"] if isinstance(step, Mapping) else step for step in reducers]
    return " ".join(str(part) for part in parts if part) or "plain"


def format_count(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
