"""The critical-difference diagram (Demšar, 2006)."""

import re

from matplotlib.figure import Figure

from rbfkit.report.plot_style import COLORS, GRAY, PAPER_WIDTH_INCHES, TEXT_COLOR, format_axis_label
from rbfkit.study.ranking import find_nonsignificant_groups
from rbfkit.study.records import Ranking

LINE_HEIGHT_INCHES = 0.13  # per method name
BAR_SPACING_INCHES = 0.055  # per group of methods
TOP_MARGIN_INCHES = 0.45


def plot_critical_difference(ranking: Ranking) -> Figure:
    """Plot the mean ranks, best on the left. A bar joins methods that do not differ significantly."""
    ranks = [rank.mean_rank for rank in ranking.ranks]
    groups = find_nonsignificant_groups(ranking)
    count, left_count = len(ranks), (len(ranks) + 1) // 2
    labels = [_strip_setting_keys(rank.name) for rank in ranking.ranks]
    if len(set(labels)) < count:
        labels = [rank.name for rank in ranking.ranks]
    labels = [format_axis_label(label, 20) for label in labels]
    first_y = BAR_SPACING_INCHES * (len(groups) + 2)
    height = TOP_MARGIN_INCHES + first_y + LINE_HEIGHT_INCHES * left_count
    sides = labels[:left_count], labels[left_count:]
    margins = [0.14 + 0.058 * max(map(len, side), default=0) for side in sides]
    width = PAPER_WIDTH_INCHES - sum(margins)
    figure = Figure(figsize=(PAPER_WIDTH_INCHES, height))
    box = margins[0] / PAPER_WIDTH_INCHES, 0, width / PAPER_WIDTH_INCHES, 1 - TOP_MARGIN_INCHES / height
    axes = figure.add_axes(box)
    ticks = range(1, count + 1, 1 + count // int(6 * width))
    axes.set(xlim=(1, max(count, 2)), ylim=(height - TOP_MARGIN_INCHES, 0), yticks=[], xticks=ticks)
    axes.xaxis.tick_top()
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set(visible=True, color=TEXT_COLOR)
    axes.grid(False)
    gap = 0.05 * max(count - 1, 1) / width  # 0.05 inches, in ranks
    for index, (rank, label) in enumerate(zip(ranks, labels, strict=True)):
        is_left = index < left_count
        edge = 1 - gap if is_left else count + gap
        y = first_y + LINE_HEIGHT_INCHES * (index if is_left else count - 1 - index)
        axes.plot([rank, rank, edge], [0, y, y], color=TEXT_COLOR, linewidth=0.6, clip_on=False)
        x, alignment = (edge - gap / 2, "right") if is_left else (edge + gap / 2, "left")
        axes.text(x, y, label, ha=alignment, va="center")
    for number, (start, end) in enumerate(groups, 1):
        ends = ranks[start] - gap / 2, ranks[end] + gap / 2
        axes.plot(ends, [BAR_SPACING_INCHES * number] * 2, color=COLORS[0], linewidth=2, clip_on=False)
    if ranking.critical_difference <= count - 1:
        ends = 1, 1 + ranking.critical_difference
        axes.plot(ends, [-0.26] * 2, color=GRAY, linewidth=0.8, marker="|", markersize=3, clip_on=False)
    axes.text(1, -0.3, f"Nemenyi's CD = {ranking.critical_difference:.2f}", fontsize=6, va="bottom")
    return figure


def _strip_setting_keys(name: str) -> str:
    """Return `KM, 4` for `clusterer=KM, hidden_nodes=4`."""
    return re.sub(r"(^|, )[\w.]+=", r"\1", name) if ", " in name else name
