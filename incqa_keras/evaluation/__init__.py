"""The official SQuAD scores."""
