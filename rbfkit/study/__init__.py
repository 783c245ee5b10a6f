"""A study: its settings and plan, the nested loop, and the statistics of its scores."""
