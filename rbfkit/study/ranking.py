"""Ranks methods over several tables as in Demšar (2006): mean ranks, Friedman's test, then Wilcoxon's."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from rbfkit.numerics.arrays import Array
from rbfkit.study import comparison
from rbfkit.study.output_directory import combine_fingerprints
from rbfkit.study.records import FriedmanRecord, MultiDatasetSummary, Ranking, RankRecord, TablePairRecord
from rbfkit.study.statistics import SIGNIFICANCE_LEVEL, apply_holm_correction
from rbfkit.tasks.metrics import METRICS

ROUNDING_DECIMALS = 10  # further decimals of a score depend on the order of summation


@dataclass(frozen=True)
class MultiDatasetOutcome:
    summary: MultiDatasetSummary
    tables: list[comparison.ComparisonOutcome]


def summarize_datasets(tables: list[comparison.ComparisonOutcome]) -> MultiDatasetOutcome:
    summaries, metric = [table.summary for table in tables], METRICS[tables[0].plan.metric]
    methods = [comparison.select_tested_methods(table.cells, table.baseline_cells) for table in summaries]
    means = [{method.name: method.score.mean for method in row} for row in methods]
    all_names = list(dict.fromkeys(name for row in means for name in row))
    names = [name for name in all_names if all(name in row for row in means)]
    losses = np.array([[metric.to_loss(row[name]) for name in names] for row in means])
    if metric.bounds[1] == np.inf:  # such errors have each table's units, so compare their ratios
        losses = np.log(np.maximum(losses, 1e-300))
    unranked = [name for name in all_names if name not in names]
    summary = MultiDatasetSummary(
        **dict(rank_methods(names, losses)),
        metric=summaries[0].metric,
        tables=summaries,
        warnings=[f"{name} has no score on some table, and is not ranked." for name in unranked],
        fingerprint=combine_fingerprints([table.plan for table in tables]),
    )
    return MultiDatasetOutcome(summary, tables)


def rank_methods(names: Sequence[str], losses: Array) -> Ranking:
    """Rank the methods by `losses`, of shape (tables, methods), and test each pair.

    A method that wins on all n tables has p = 2 / 2ⁿ, which Holm's correction multiplies by the pair count.
    That gives `tables_needed`. The critical difference is that of the Nemenyi test.
    """
    table_count, method_count = losses.shape
    losses = losses.round(ROUNDING_DECIMALS)
    mean_ranks = stats.rankdata(losses, axis=1).mean(axis=0)
    order = np.argsort(mean_ranks, kind="stable").tolist()
    friedman = None
    if method_count > 2:
        statistic, p = stats.friedmanchisquare(*losses.T) if np.ptp(losses, axis=1).any() else (0, 1)
        friedman = FriedmanRecord(statistic=statistic, p=p)
    may_differ = friedman is None or friedman.p < SIGNIFICANCE_LEVEL
    indices = list(itertools.combinations(order, 2))
    differences = [(losses[:, b] - losses[:, a]).round(ROUNDING_DECIMALS) for a, b in indices]
    tests = [_run_wilcoxon_test(gains) for gains in differences]
    p_holm = apply_holm_correction([p for _, p in tests])
    pairs = [
        TablePairRecord(
            first=names[a],
            second=names[b],
            **_count_wins_ties_losses(gains),
            statistic=statistic,
            favours=names[a if np.sign(gains) @ stats.rankdata(np.abs(gains)) >= 0 else b],
            p_wilcoxon=p,
            p_holm=adjusted,
            different=bool(may_differ and adjusted < SIGNIFICANCE_LEVEL),
        )
        for (a, b), gains, (statistic, p), adjusted in zip(indices, differences, tests, p_holm, strict=True)
    ]
    ranks = []
    for index in order:
        counts = _count_wins_ties_losses(np.delete(losses, index, axis=1) - losses[:, [index]])
        ranks.append(RankRecord(name=names[index], mean_rank=mean_ranks[index], **counts))
    min_table_count = math.floor(math.log2(2 * max(len(pairs), 1) / SIGNIFICANCE_LEVEL)) + 1
    q = stats.studentized_range.ppf(1 - SIGNIFICANCE_LEVEL, max(method_count, 2), np.inf) / math.sqrt(2)
    ranking = Ranking(
        ranks=ranks,
        friedman=friedman,
        pairs=pairs,
        critical_difference=q * math.sqrt(method_count * (method_count + 1) / (6 * table_count)),
        tables_needed=min_table_count,
        verdict="",
    )
    return ranking.model_copy(update={"verdict": _format_verdict(ranking, table_count)})


def find_nonsignificant_groups(ranking: Ranking) -> list[tuple[int, int]]:
    """Return the first and last index of each maximal run of `ranking.ranks` in which no pair differs."""
    indices = {rank.name: index for index, rank in enumerate(ranking.ranks)}
    significant = [(indices[pair.first], indices[pair.second]) for pair in ranking.pairs if pair.different]
    groups: list[tuple[int, int]] = []
    for first in range(len(indices)):
        last = min((b for a, b in significant if a >= first), default=len(indices)) - 1
        if last > max(first, groups[-1][1] if groups else 0):
            groups.append((first, last))
    return groups


def _run_wilcoxon_test(differences: Array) -> tuple[float, float]:
    """Return the statistic and the exact two-sided p-value, conditional on the tied ranks and the zeros.

    The ranks of zeros are split evenly between both sides. SciPy's exact method assumes that there is no
    tie, and its default changes to a normal approximation if there is one among more than 13 values.
    """
    doubled_ranks = (2 * stats.rankdata(np.abs(differences))).astype(int)  # a tied rank can end in .5
    null_pmf = np.ones(1)  # of the sum of the positive doubled ranks
    for rank in doubled_ranks[differences != 0]:
        null_pmf = (np.pad(null_pmf, (0, rank)) + np.pad(null_pmf, (rank, 0))) / 2
    smaller_sum = min(doubled_ranks[differences > 0].sum(), doubled_ranks[differences < 0].sum())
    statistic = smaller_sum / 2 + doubled_ranks[differences == 0].sum() / 4
    return float(statistic), min(1.0, float(2 * null_pmf[: smaller_sum + 1].sum()))


def _count_wins_ties_losses(differences: Array) -> dict[str, int]:
    signs = np.sign(differences).ravel().tolist()
    return {"wins": signs.count(1), "ties": signs.count(0), "losses": signs.count(-1)}


def _format_verdict(ranking: Ranking, table_count: int) -> str:
    ranks, best, min_count = ranking.ranks, ranking.ranks[0], ranking.tables_needed
    names = [rank.name for rank in ranks if rank.mean_rank == best.mean_rank]
    subject = comparison.format_method_names(names, "methods", " and ")
    verb = "has" if len(names) == 1 else "share"
    prefix = f"{subject} {verb} the best mean rank, {best.mean_rank:.2f}, over {table_count} tables"
    if table_count < min_count:
        return f"{prefix}. That is too few tables to tell: {len(ranks)} methods need at least {min_count}."
    if ranking.friedman and (p := ranking.friedman.p) >= SIGNIFICANCE_LEVEL:
        return f"{prefix}, but Friedman's test finds no difference between the methods (p = {p:.2g})."
    best_pairs = [pair for pair in ranking.pairs if pair.first == best.name]
    if better := [pair.second for pair in best_pairs if pair.different and pair.favours != best.name]:
        better_names = comparison.format_method_names(better)
        return f"{prefix}, yet head to head it is significantly worse than {better_names}."
    worse = [pair.second for pair in best_pairs if pair.different]
    tied = [pair.second for pair in best_pairs if not pair.different]
    return comparison.format_significance(prefix, worse, tied, "Wilcoxon's signed-rank test")
