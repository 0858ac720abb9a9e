"""Training under a distribution strategy, resuming, and fitting a reader's thresholds."""
