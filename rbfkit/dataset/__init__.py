"""Labelled rows: what each column is for, the checks, and the folds."""
