"""A test for values that are too large to belong even to a heavy tail.

Above a threshold, the log spacings of a Pareto sample's order statistics, each multiplied by its rank, are
independent and exponential with a common mean (Rényi, 1953). Their average estimates it (Hill, 1975), so the
ratio of one spacing to the average of those below it has an F distribution, whatever the tail index. A
lighter tail makes the test conservative.
"""

import numpy as np

from rbfkit.numerics.arrays import Array

MAX_SPACING_COUNT = 30
MIN_GAP_RATIO = 3.0  # of the values on the two sides of a gap; a bounded distribution has tiny spacings


def count_isolated_values(descending: Array, max_count: int, significance: float) -> int:
    """Return how many of the sorted positive values, at most `max_count`, lie above a significant gap.

    A gap is not multiplied by its rank, so the probability that j values are isolated by chance is about
    `significance` to the power j.
    """
    spacing_count = min(MAX_SPACING_COUNT, len(descending) // 4)
    gaps = -np.diff(np.log(descending[: max_count + spacing_count + 1]))
    spacings = gaps * np.arange(1, len(gaps) + 1)
    critical_ratio = spacing_count * (significance ** (-1 / spacing_count) - 1)
    for count in range(max_count, 0, -1):
        mean_spacing = spacings[count : count + spacing_count].mean()
        if gaps[count - 1] > max(critical_ratio * mean_spacing, np.log(MIN_GAP_RATIO)):
            return count
    return 0
