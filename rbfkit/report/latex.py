"""The tables of a comparison as LaTeX, for the booktabs package."""

import re
from collections.abc import Iterable, Sequence

from rbfkit.formatting import format_score, to_printable
from rbfkit.study.records import ComparisonSummary, MultiDatasetSummary
from rbfkit.tasks.metrics import METRICS

ESCAPES = str.maketrans(
    {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {character: f"\\{character}" for character in "&%$#_{}"}
)


def format_configuration_table(summary: ComparisonSummary) -> str:
    """Return a table of each method's mean score and interval."""
    methods = [*summary.cells, *summary.baseline_cells]
    means = _format_with_best_bold([method.score.mean for method in methods], summary.metric)
    rows = []
    for method, mean in zip(methods, means, strict=True):
        low, high = map(_format_latex_number, (method.score.low, method.score.high))
        rows.append([escape_latex(method.name), mean, f"{low} to {high}"])
    return _format_tabular(["method", summary.metric_label, "95% interval"], rows)


def format_score_table(summary: MultiDatasetSummary) -> str:
    """Return a table of the scores, with a row for each data set and a column for each method."""
    rows = (
        [escape_latex(name), *_format_with_best_bold(scores, summary.metric)]
        for name, scores in summary.get_scores_by_table().items()
    )
    ranks = ["mean rank", *(f"{rank.mean_rank:.2f}" for rank in summary.ranks)]
    return _format_tabular([summary.metric, *(rank.name for rank in summary.ranks)], rows, [ranks])


def format_rank_table(summary: MultiDatasetSummary) -> str:
    """Return a table of the mean ranks, with each method's p-value against the best method."""
    p_values = {
        pair.second: "$<$0.001" if pair.p_holm < 0.001 else f"{pair.p_holm:.3f}"
        for pair in summary.pairs
        if pair.first == summary.ranks[0].name
    }
    rows = []
    for rank in summary.ranks:
        record = f"{rank.wins}/{rank.ties}/{rank.losses}"
        rows.append([escape_latex(rank.name), f"{rank.mean_rank:.2f}", record, p_values.get(rank.name, "")])
    return _format_tabular(["method", "mean rank", "won/tied/lost", "p (Holm)"], rows)


def escape_latex(text: str) -> str:
    """Return `text` with LaTeX's special characters and dash ligatures escaped."""
    escaped = re.sub(r"-(?=-)", "-{}", to_printable(text).translate(ESCAPES))
    # A leading `[`, `(` or `*` would be parsed as an argument of the previous line's command.
    return f"{{{escaped}}}" if escaped.lstrip().startswith(("[", "*", "(")) else escaped


def _format_latex_number(value: float) -> str:
    return format_score(value).replace("-", "$-$")


def _format_with_best_bold(scores: Sequence[float], metric: str) -> list[str]:
    best = _format_latex_number(min(scores, key=METRICS[metric].to_loss))
    texts = list(map(_format_latex_number, scores))
    return [f"\\textbf{{{text}}}" if text == best else text for text in texts]


def _format_tabular(header: Sequence[str], *bodies: Iterable[Sequence[str]]) -> str:
    """Return a `tabular` with a rule between the bodies, whose entries must already be escaped."""
    sections = [[list(map(escape_latex, header))], *bodies]
    content = "\\midrule\n".join("".join(" & ".join(row) + " \\\\\n" for row in rows) for rows in sections)
    begin = f"\\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}\n\\toprule\n"
    comment = "" if content.isascii() else "% It has non-ASCII names, which may need XeLaTeX or LuaLaTeX.\n"
    return comment + begin + content + "\\bottomrule\n\\end{tabular}\n"
