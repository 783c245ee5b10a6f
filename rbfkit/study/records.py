"""The content of `result.json`, for `optimize` and for `compare`."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

from rbfkit.data.findings import Finding, select_messages
from rbfkit.formatting import format_score
from rbfkit.study.diagnostics import ClassScores
from rbfkit.tasks.base import Scores


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Score(Record):
    """The mean over outer folds, and its 95% interval."""

    mean: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        values = self.mean, self.low, self.high
        mean, low, high = (format(value, spec) if spec else format_score(value) for value in values)
        return f"{mean} [{low}, {high}]"


class SelectedModel(Record):
    """The model that one search selected."""

    hidden_nodes: int
    features: int
    used_columns: list[str]
    inner_score: float | None
    network: dict[str, Any]


class FoldRecord(SelectedModel):
    repeat: int
    fold: int | str
    rows: int
    score: float | None
    metrics: dict[str, float | None]


class SmallModelRecord(Record):
    """The small model. It is distilled in each outer fold, so its score is also out of sample."""

    score: Score
    hidden_nodes: int
    metrics: dict[str, Score]
    file_bytes: int
    fold_scores: list[float | None]
    fold_nodes: list[int]
    is_copy: bool  # whether the model was small enough already
    holds_rows: bool = False  # true with fewer than five groups


@dataclass(frozen=True)
class ColumnEffect:
    """A column's permutation importance for one target, and the extremes of its partial dependence."""

    column: str
    importance: float
    low: float  # in the target's units
    argmin: str  # the column's value there
    high: float
    argmax: str


class TargetRecord(Record):
    """One of several regression targets. Its scores are means over the outer folds that have it."""

    name: str
    rows: int
    metrics: Scores
    small: Scores | None
    baselines: dict[str, Scores]
    effects: list[ColumnEffect] = []  # of the final model, by decreasing importance


class SizePoint(Record):
    hidden_nodes: int
    inner_score: float


class DataRecord(Record):
    name: str
    rows: int
    columns: int
    task: str = "classification"
    classes: list[str]  # or labels, or targets
    multilabel: bool
    hash: str

    @property
    def has_several_targets(self) -> bool:
        return self.task == "regression" and len(self.classes) > 1


class StudyRecord(Record):
    """The fields common to `optimize` and `compare`."""

    command: str
    metric: str
    baselines: dict[str, Score]
    trials: dict[str, int]  # the count in each state; empty if there was no search
    warnings: list[str]  # about the data, then about the result
    notes: list[str]  # how the data was read
    findings: list[Finding] = []  # the data's warnings and notes, in structured form
    left_out: dict[str, str]
    data: DataRecord
    study: dict[str, Any]
    seed: int
    fingerprint: str
    versions: dict[str, str]
    seconds: float  # summed over the jobs

    @property
    def metric_label(self) -> str:
        """The name of the metric, marked as a mean if it is one over several targets."""
        return f"mean {self.metric}" if self.data.has_several_targets else self.metric

    def get_result_warnings(self) -> list[str]:
        """Return the warnings about the result. The warnings about the data are emitted before the run."""
        return self.warnings[len(select_messages(self.findings, "warning")) :]


class Summary(StudyRecord):
    score: Score
    metrics: dict[str, Score]
    folds: list[FoldRecord]
    final: SelectedModel
    baseline_p: dict[str, float] = {}  # of the corrected t-test of each against the model, over the folds
    by_class: list[ClassScores] = []  # or label, from the first repeat
    by_target: list[TargetRecord] = []  # empty unless there are several regression targets
    file_bytes: int | None = None  # of the model, about
    holds_rows: bool | None = None
    small: SmallModelRecord | None = None
    sizes: list[SizePoint]  # the best inner score at each size, from the search on all rows
    space: dict[str, str]  # Optuna's distribution for each parameter of `trials.csv`


class ConfigurationRecord(Record):
    """One combination of the `compare` block, or a baseline, which has no labels or sizes."""

    name: str
    labels: dict[str, str]
    score: Score
    std: float  # over all outer folds
    std_of_repeats: float | None = None  # over the repeats' means, which differ only in their folds and seeds
    scores: list[float | None]  # for each repeat and fold
    metrics: dict[str, float]
    by_target: dict[str, Scores] = {}  # empty unless there are several regression targets
    hidden_nodes: float | None = None
    features: float | None = None


class PairRecord(Record):
    first: str
    second: str
    difference: float  # the mean of `first` minus the mean of `second`
    p_tukey: float
    p_corrected: float
    p_holm: float  # the corrected p-value after Holm's adjustment, which determines `different`
    different: bool


class AnovaRecord(Record):
    f: float | None
    p: float


class ComparisonSummary(StudyRecord):
    verdict: str
    cells: list[ConfigurationRecord]
    baseline_cells: list[ConfigurationRecord]
    anova: AnovaRecord
    pairs: list[PairRecord]
    choices: list[str] = []  # the categorical parameters of `trials.csv`, whose values are strings


class RankRecord(Record):
    name: str
    mean_rank: float
    wins: int  # wins, ties and losses count pairs of a table and another method
    ties: int
    losses: int


class TablePairRecord(Record):
    """Two methods over all tables."""

    first: str
    second: str
    wins: int  # tables on which the first is better
    ties: int
    losses: int
    statistic: float  # Wilcoxon's: the smaller sum of signed ranks
    favours: str  # the method with the larger sum, which need not have the better mean rank
    p_wilcoxon: float
    p_holm: float
    different: bool


class FriedmanRecord(Record):
    statistic: float
    p: float


class Ranking(Record):
    ranks: list[RankRecord]  # best first
    friedman: FriedmanRecord | None  # None with fewer than three methods
    pairs: list[TablePairRecord]
    critical_difference: float  # Nemenyi's
    tables_needed: int  # with fewer tables, no pair can differ significantly
    verdict: str


class MultiDatasetSummary(Ranking):
    """`compare` over several tables."""

    command: str = "compare"
    metric: str
    tables: list[ComparisonSummary]
    warnings: list[str]  # about the ranking only
    fingerprint: str

    def get_scores_by_table(self) -> dict[str, list[float]]:
        """Return the mean score of each ranked method, by table name."""
        scores = {}
        for table in self.tables:
            means = {method.name: method.score.mean for method in table.cells + table.baseline_cells}
            scores[table.data.name] = [means[rank.name] for rank in self.ranks]
        return scores

    def get_result_warnings(self) -> list[str]:
        by_table = [f"{t.data.name}: {warning}" for t in self.tables for warning in t.get_result_warnings()]
        return [*by_table, *self.warnings]
