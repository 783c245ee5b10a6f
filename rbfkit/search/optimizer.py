"""The inner loop: one seeded, sequential Optuna study that selects the spec of a model."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import optuna

from rbfkit.errors import RbfkitError
from rbfkit.numerics.threads import map_in_threads
from rbfkit.search.cv_scoring import CVScorer
from rbfkit.search.ensemble_selection import Candidate, select_model
from rbfkit.search.pruning import FamilyPruner, TrialPruner
from rbfkit.search.search_config import SearchConfig
from rbfkit.search.space import Interval, Options
from rbfkit.search.trials import Trial
from rbfkit.tasks.metrics import METRICS
from rbfkit.training.context import FitContext
from rbfkit.training.fitting import resolve_defaults
from rbfkit.training.likelihood_selection import select_likelihood
from rbfkit.training.pipeline import fit_fold_networks
from rbfkit.training.spec import ModelSpec, NetworkSpec
from rbfkit.warning_filters import ignore_warnings

OnTrial = Callable[[float | None], None]  # receives the best inner score so far

_VERBOSITY_LOCK = threading.RLock()  # Optuna's verbosity is global to the process


@contextmanager
def suppress_optuna_output() -> Iterator[None]:
    """Suppress Optuna's log line for each new study, and its warnings about experimental features."""
    with _VERBOSITY_LOCK, ignore_warnings(optuna.exceptions.ExperimentalWarning):
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            yield
        finally:
            optuna.logging.set_verbosity(verbosity)


def run_search(
    config: SearchConfig, context: FitContext, inner: Sequence[FitContext], on_trial: OnTrial
) -> tuple[ModelSpec, float, list[Trial]]:
    """Return the selected model's spec, its inner score, and all trials."""
    start_time = time.monotonic()
    settings, scorer = config.settings, CVScorer.from_contexts(inner)
    family_pruner = FamilyPruner(settings.first_look, len(scorer.validation_sets[0]))
    runner = _TrialRunner(config, context, scorer, family_pruner)
    with suppress_optuna_output():
        study = optuna.create_study(sampler=_make_sampler(config, context.seed))
    points = config.space.iter_points() if config.space.size <= config.trial_count else config.starts
    for point in itertools.islice(points, config.trial_count):
        study.enqueue_trial(point)
    trials: list[Trial] = []
    while len(trials) < config.trial_count:
        if runner.candidates and settings.timeout and time.monotonic() - start_time > settings.timeout:
            break
        trials.append(runner.run_trial(study))
        best = min(runner.candidates, key=lambda candidate: candidate.loss, default=None)
        on_trial(best.score if best else None)
    if not runner.candidates:
        raise RbfkitError(f"All {len(trials)} trials failed. The first error: {trials[0].error}")
    return *select_model(runner.candidates, runner.scorer, settings), trials


def _make_sampler(config: SearchConfig, seed: int) -> optuna.samplers.BaseSampler:
    if config.settings.sampler == "random":
        return optuna.samplers.RandomSampler(seed)
    startup_count = min(10, len(config.starts) or 10)
    return optuna.samplers.TPESampler(
        seed=seed, multivariate=True, group=True, constant_liar=False, n_startup_trials=startup_count
    )


@dataclass
class _TrialRunner:
    """Runs trials fold by fold, with pruning."""

    search_config: SearchConfig
    context: FitContext  # of all the inner folds' rows
    scorer: CVScorer
    family_pruner: FamilyPruner
    pruners: dict[str | None, TrialPruner] = field(default_factory=dict)  # by family
    candidates: list[Candidate] = field(default_factory=list)
    auto_likelihood: str | None = None  # selected by the first trial that needs it

    def run_trial(self, study: optuna.Study) -> Trial:
        optuna_trial, start_time = study.ask(), time.perf_counter()
        trial = Trial(optuna_trial.number)

        def suggest_value(leaf: Interval | Options) -> Any:
            value: Any
            if isinstance(leaf, Options):
                value = optuna_trial.suggest_categorical(leaf.name, list(leaf.options))
            elif leaf.is_integer:
                # TPE samples a float four times as fast as an integer.
                value = optuna_trial.suggest_float(leaf.name, *leaf.sampling_bounds, log=leaf.log)
                value = leaf.snap_to_grid(value)
            else:
                value = optuna_trial.suggest_float(leaf.name, leaf.low, leaf.high, log=leaf.log)
            trial.params[leaf.name] = value
            return value

        block = self.search_config.space.sample(suggest_value)
        family = trial.params.get("network")
        try:
            if self.family_pruner.should_drop(family, trial.number):
                trial.state, loss = "pruned", self.family_pruner.best_losses[family]
            else:
                spec = self.search_config.build_network_spec(block, self.context.train)
                loss = self._evaluate_spec(self._resolve_spec(spec), family, trial)
        except RbfkitError as error:
            trial.error, loss = str(error), float("inf")
            trial.score = trial.value = None
        study.tell(optuna_trial, loss)  # the sampler also learns from failures
        trial.seconds = round(time.perf_counter() - start_time, 4)
        return trial

    def _resolve_spec(self, spec: NetworkSpec) -> NetworkSpec:
        """Resolve the defaults. `likelihood: auto` reads the best trial's errors, and so needs no fit."""
        if spec.likelihood == "auto" and self.candidates:
            best = min(self.candidates, key=lambda candidate: candidate.loss)
            self.auto_likelihood = self.auto_likelihood or select_likelihood(best.spec, self.scorer.contexts)
            spec = spec.replace(likelihood=self.auto_likelihood)
        return resolve_defaults(spec, self.context)

    def _evaluate_spec(self, spec: NetworkSpec, family: str | None, trial: Trial) -> float:
        """Fill in `trial` and return its loss on all folds.

        A pruned trial returns an estimate, since TPE ranks trials marked as pruned last, whatever their loss.
        """
        settings, contexts = self.search_config.settings, self.scorer.contexts
        outputs, losses = [], []
        metric, select_by = str(settings.metric), str(settings.select_by)
        pruner = self._get_pruner(family)
        # Spare cores fit later folds in advance. Pruning reads the folds in order, so it is unaffected.
        # The steps of refinement are so short that its threads would only contend for the GIL.
        thread_count = 1 if spec.refine else self.context.parallel_fit_count
        fitted = map_in_threads(partial(fit_fold_networks, spec), contexts, thread_count)
        for networks, _, fold_outputs in fitted:
            outputs.append(fold_outputs)
            node_count = trial.hidden_nodes = sum(len(network.nodes) for network in networks)
            trial.folds, trial.features = len(outputs), networks[0].nodes.centers.shape[1]
            score = self.scorer.make_score_function(spec, outputs)
            losses.append(METRICS[select_by].to_loss(score(select_by)))
            self.family_pruner.record_loss(family, losses[0])
            if trial.folds < len(contexts) and settings.prune:
                is_outlier = self.family_pruner.is_outside_margin(losses[0]) and bool(self.candidates)
                if pruner.should_prune(losses, node_count) or is_outlier:
                    break
        trial.score, trial.value = score(metric), score(select_by)
        trial.state = "complete" if trial.folds == len(contexts) else "pruned"
        if trial.state == "pruned":
            return pruner.estimate_final_loss(losses)
        self.candidates.append(Candidate(spec, losses[-1], trial.score, node_count, family))
        pruner.record_completed(losses)
        return losses[-1]

    def _get_pruner(self, family: str | None) -> TrialPruner:
        """Return one pruner per family if networks are averaged, since that needs each family's best."""
        space, average = self.search_config.space, self.search_config.settings.average or 1
        family_count = len(space.options) if isinstance(space, Options) else 1
        fold_size = len(self.scorer.validation_sets[0])
        pruner = TrialPruner.from_ensemble_size(math.ceil(average / family_count), fold_size)
        return self.pruners.setdefault(family if average > 1 else None, pruner)
