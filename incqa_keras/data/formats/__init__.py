"""Readers of label files. Each yields `Record`s, and leaves checking them to `data.labels`."""
