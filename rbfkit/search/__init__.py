"""The inner loop: search spaces, trials, pruning and ensemble selection."""
