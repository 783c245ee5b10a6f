"""The plan of a study: its dataset, folds and search spaces, validated before any fit.

Every plan is a comparison: it scores configurations and baselines on the same outer folds. The plan of
`optimize` has one configuration, and adds a refit. Only `make_plan` branches on the command.
"""

import hashlib
import json
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any, Literal

from rbfkit.components.contracts import HOOK_BY_KIND
from rbfkit.dataset.checks import check_dataset
from rbfkit.dataset.dataset import Dataset
from rbfkit.dataset.folds import check_fold_count
from rbfkit.errors import SettingError
from rbfkit.files import decode_path
from rbfkit.registry.hashing import hash_code
from rbfkit.registry.registry import BUILTIN_PACKAGE, Registry, load_installed_registry
from rbfkit.search.comparison_grid import iter_configurations
from rbfkit.search.families import count_encoded_features
from rbfkit.search.ranges import to_builtin
from rbfkit.search.search_config import SearchConfig, build_search_config
from rbfkit.search.space import BlockNode
from rbfkit.search.spec import DEFAULT_INNER_FOLDS, SearchSpec
from rbfkit.study.baselines import get_dummy_name
from rbfkit.study.folds import OuterFold, make_outer_folds
from rbfkit.study.spec import StudySpec
from rbfkit.tasks.base import Task
from rbfkit.version import __version__

Command = Literal["optimize", "compare"]
FINGERPRINT_LIBRARIES = ("numpy", "scipy", "numba", "optuna", "scikit-learn", "iterative-stratification")
MAX_LINEAR_COST = 5e7  # rows × features × outputs, up to which the baseline runs by default
MAX_BOOSTING_COST = 1e7
MAX_BOOSTING_OUTPUTS = 10


@dataclass(frozen=True)
class Configuration:
    """One network, or search space of networks, to score."""

    labels: dict[str, str]  # for each key of `compare`, the label of its value
    search_config: SearchConfig
    key: str  # a hash of everything that determines its results on a fold

    @property
    def name(self) -> str:
        """The labels with their keys. A single label that is no number or constant needs no key."""
        labels = list(self.labels.values())
        if len(labels) == 1 and not labels[0][:1].isdigit() and labels[0] not in ("True", "False", "None"):
            return labels[0] or "rbfkit"
        return ", ".join(f"{key}={label}" for key, label in self.labels.items()) or "rbfkit"


@dataclass(frozen=True)
class Plan:
    """Everything that a worker needs to run the jobs of one dataset."""

    command: Command  # provenance, for the fingerprint and result.json
    dataset: Dataset
    folds: list[OuterFold]
    configurations: list[Configuration]
    has_refit: bool  # whether the sole configuration is refitted and distilled, and its predictions saved
    bootstrap_metrics: list[str]  # the metrics that get a bootstrap interval on `data.test`
    search: SearchSpec  # of the first configuration
    inner_fold_count: int
    baselines: dict[str, Any]  # by name: a built-in baseline's name, or an estimator
    baseline_keys: dict[str, str]  # by name: a hash like `Configuration.key`
    seed: int
    study: dict[str, Any]  # the study's blocks, with the default search and all defaults resolved
    plugin_versions: dict[str, str]  # the version or source hash of each plugin in use

    @property
    def metric(self) -> str:
        return str(self.search.metric)

    @property
    def coverage(self) -> float:
        return float(self.study["validation"]["coverage"])

    @property
    def repeat_count(self) -> int:
        return self.folds[-1].repeat + 1

    @property
    def has_fixed_folds(self) -> bool:
        """Whether the data determines the outer folds, so that repeats differ only in their seeds."""
        data = self.dataset
        return any(column is not None for column in (data.fold_labels, data.time_ranks, data.is_test))

    @property
    def final_job_index(self) -> int | None:
        """The index of the job that fits the saved models. With `data.test`, it is the first fold's job."""
        if not self.has_refit:
            return None
        return len(self.folds) if self.dataset.is_test is None else 0

    @property
    def fold_job_count(self) -> int:
        """One job per outer fold, plus one for a refit on all rows."""
        return len(self.folds) + (self.final_job_index == len(self.folds))

    @property
    def trials_per_job(self) -> int:
        return sum(configuration.search_config.total_trial_count for configuration in self.configurations)

    @property
    def search_fold_count(self) -> int:
        """The number of inner folds on which a trial is scored."""
        return min(self.inner_fold_count, self.search.max_folds or self.inner_fold_count)

    @property
    def max_fit_count(self) -> int:
        """The number of fits in the study if no trial is pruned and no networks are averaged."""
        return self.fold_job_count * (self.trials_per_job * self.search_fold_count + len(self.configurations))

    @cached_property
    def data_hash(self) -> str:
        return self.dataset.compute_digest()

    @property
    def has_reusable_checkpoints(self) -> bool:
        """Whether other studies can reuse the checkpoints. With a refit they contain one study's models."""
        return not self.has_refit

    @cached_property
    def checkpoint_keys(self) -> list[str]:
        """For each job, its index or, if reusable, a hash of all its inputs except the methods."""
        if not self.has_reusable_checkpoints:
            return [str(index) for index in range(self.fold_job_count)]
        validation = {key: self.study["validation"][key] for key in ("inner", "duplicates", "coverage")}
        table_key = _hash_json([self.data_hash, validation, _get_library_versions()])
        inputs = (json.dumps([table_key, fold.seed]).encode() + fold.test.tobytes() for fold in self.folds)
        return [hashlib.sha256(content).hexdigest()[:16] for content in inputs]

    @property
    def method_keys(self) -> list[str]:
        return [*(configuration.key for configuration in self.configurations), *self.baseline_keys.values()]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that determines the results.

        The data, plugins and baselines enter by their hashes, not by their blocks, which contain paths;
        and an estimator's repr can contain a memory address.
        """
        study = {key: self.study[key] for key in self.study if key not in ("data", "plugins", "baselines")}
        inputs = [self.command, self.data_hash, study, self.get_versions(), self.baseline_keys]
        return _hash_json([*inputs, self.fold_job_count])

    def get_versions(self) -> dict[str, str]:
        return _get_library_versions() | self.plugin_versions


@cache
def _get_library_versions() -> dict[str, str]:
    return {"rbfkit": __version__, **{name: version(name) for name in FINGERPRINT_LIBRARIES}}


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=decode_path).encode()).hexdigest()[:12]


def make_plan(command: Command, spec: StudySpec, dataset: Dataset) -> Plan:
    """Validate `spec` against `dataset`, and return the plan of `command`."""
    registry = spec.load_registry()
    has_refit = command == "optimize"
    if not has_refit and spec.compare is None and not spec.baselines:
        raise SettingError(
            "the study has no `compare` block. Add one, such as `compare: {clusterer: [kmeans, scc]}`, "
            "or add `baselines`."
        )
    dataset = check_dataset(_apply_decision_settings(dataset, spec), spec.validation.duplicates == "together")
    train = dataset.select_training_rows()
    configurations = _build_configurations(spec, None if has_refit else spec.compare, train, registry)
    searches = [configuration.search_config for configuration in configurations]
    folds = make_outer_folds(dataset, spec.validation, spec.seed)
    if any(search.trial_count for search in searches):
        for fold in folds:
            check_fold_count(dataset, spec.validation.inner, "inner", fold.train)

    settings = searches[0].settings
    study = json.loads(json.dumps(spec.model_dump(), default=decode_path)) | {"search": settings.to_dict()}
    baselines = spec.get_baselines_by_name()
    if has_refit:
        study |= {"network": searches[0].network_block, "compare": None}
        if spec.baselines is None:
            baselines = {name: name for name in _select_default_baselines(train)}
    dummy = get_dummy_name(dataset.task)
    _check_baselines(baselines, [dummy, *(item.name for item in configurations)], dataset.task)
    baselines = {dummy: dummy} | baselines
    # The metric is in the key because it determines whether a baseline predicts probabilities.
    keys = {name: _hash_json([name, hash_code(value), settings.metric]) for name, value in baselines.items()}
    return Plan(
        command=command,
        dataset=dataset,
        folds=folds,
        configurations=configurations,
        has_refit=has_refit,
        bootstrap_metrics=list(dataset.task.metrics) if has_refit else [str(settings.metric)],
        search=settings,
        inner_fold_count=spec.validation.inner,
        baselines=baselines,
        baseline_keys=keys,
        seed=spec.seed,
        study=study,
        plugin_versions=_collect_plugin_versions(searches, registry, include_unused_files=True),
    )


def _build_configurations(
    spec: StudySpec, grid: dict[str, Any] | None, train: Dataset, registry: Registry
) -> list[Configuration]:
    """Return a configuration for each combination in `grid`, or only that of `spec.network` if it is None."""
    has_custom_folds = spec.validation.inner != DEFAULT_INNER_FOLDS
    configurations = []
    for labels, overrides in [({}, [])] if grid is None else iter_configurations(grid):
        search = build_search_config(spec.network, spec.search, train, registry, has_custom_folds, overrides)
        plugins = _collect_plugin_versions([search], registry, include_unused_files=False)
        key = _hash_json([to_builtin(search.network_block), search.settings.to_dict(), plugins])
        configurations.append(Configuration(labels, search, key))
    return configurations


def _apply_decision_settings(dataset: Dataset, spec: StudySpec) -> Dataset:
    if spec.search.positive is not None:
        raise SettingError("in a study, give this as `data.positive`.", ("search", "positive"))
    try:
        return dataset.with_costs(spec.search.costs, spec.table.positive)
    except SettingError as error:
        block = "search" if error.path[0] == "costs" else "data"
        raise SettingError(error.message, (block, *error.path)) from None


def _check_baselines(baselines: dict[str, Any], reserved_names: list[str], task: Task) -> None:
    for name, baseline in baselines.items():
        if name in reserved_names:
            raise SettingError(f"{name} is the name of another method too. Rename one.", ("baselines",))
        if not isinstance(baseline, str):
            from sklearn.base import is_classifier, is_regressor

            if not {"classification": is_classifier, "regression": is_regressor}[task.kind](baseline):
                raise SettingError(f"{name} is no estimator for {task.kind}. Give another.", ("baselines",))


def _select_default_baselines(train: Dataset) -> tuple[str, ...]:
    """Return the baselines that are cheap on `train`. Boosting grows one tree per output in each round."""
    output_count = len(train.task.output_names) - train.task.is_binary
    cost = len(train) * count_encoded_features(train) * output_count
    if cost <= MAX_BOOSTING_COST and output_count <= MAX_BOOSTING_OUTPUTS:
        return "linear", "boosting"
    return ("linear",) if cost <= MAX_LINEAR_COST else ()


def _collect_plugin_versions(
    searches: list[SearchConfig], registry: Registry, include_unused_files: bool
) -> dict[str, str]:
    """Return the versions of the plugin packages and files whose components occur in `searches`."""
    nodes = (node for search in searches for node in search.space.walk())
    classes = {node.component for node in nodes if isinstance(node, BlockNode) and node.component}
    entries = [registry.find(kind, c.name) for c in classes for kind in HOOK_BY_KIND if issubclass(c, kind)]
    if include_unused_files:
        entries += registry.entries[len(load_installed_registry().entries) :]
    versions: dict[str, set[str]] = {}
    for entry in entries:
        versions.setdefault(entry.package, set()).add(entry.version)
    return {name: " ".join(sorted(versions[name])) for name in sorted(versions) if name != BUILTIN_PACKAGE}
