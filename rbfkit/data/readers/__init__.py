"""Readers that build a `Table` from a file, or from a scikit-learn or OpenML data set."""
