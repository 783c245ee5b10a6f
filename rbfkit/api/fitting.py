"""`rbfkit fit`: fit a model from a settings file and a table, and save it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rbfkit.dataset.checks import check_dataset
from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.load import load_dataset
from rbfkit.dataset.spec import DataSpec
from rbfkit.dataset.target_errors import remove_target_errors
from rbfkit.errors import SettingError
from rbfkit.files import check_output_path, write_atomically
from rbfkit.network.model import Model
from rbfkit.network.model_file import serialize_model
from rbfkit.numerics.threads import resolve_core_count
from rbfkit.registry.registry import load_installed_registry
from rbfkit.settings import translate_validation_errors
from rbfkit.training.fitting import fit_fixed_spec
from rbfkit.training.spec import get_encoded_columns, parse_model_spec
from rbfkit.yaml_io import KeyPath, read_yaml


def fit_file(
    network: Path, data: Mapping[str, Any], out: Path, plugins: Iterable[Path], seed: int, jobs: int | None
) -> tuple[Model, Dataset]:
    """Fit the spec in the YAML file `network` to the table in the `data` block, and write it to `out`."""
    check_output_path(out, "model")
    document = read_yaml(network)
    with document.locate_errors():
        _reject_search_syntax(document.data)
        spec = parse_model_spec(document.data, load_installed_registry().with_files(plugins))
    with translate_validation_errors():
        data_spec = DataSpec(**data)
        dataset = check_dataset(load_dataset(data_spec, encoded_columns=get_encoded_columns(spec)))
        if data_spec.positive is not None:
            dataset = dataset.with_costs(None, data_spec.positive)
    with document.locate_errors():
        model = fit_fixed_spec(spec, remove_target_errors(dataset), seed, resolve_core_count(jobs))
    write_atomically(out, serialize_model(model))
    return model, dataset


def _reject_search_syntax(block: Any, path: KeyPath = ()) -> None:
    """Raise SettingError if `block` has a study's keys, a range, a `choose` or a `tune`."""
    keys = list(block) if isinstance(block, dict) else []
    if not path and (study_keys := [key for key in keys if key in ("data", "network")]):
        message = "this is a study's block. `fit` takes the settings from under `network:` alone"
        raise SettingError(f"{message}; `rbfkit optimize` runs a study.", (study_keys[0],))
    if block == "tune" or "choose" in keys or {"low", "high"} <= set(keys):
        raise SettingError(
            "`fit` does not search, and needs one value here. For a range, `choose` or `tune`, put these "
            "settings under `network:` in a study and run `rbfkit optimize`.",
            path,
        )
    for key in range(len(block)) if isinstance(block, list) else keys:
        _reject_search_syntax(block[key], (*path, key))
