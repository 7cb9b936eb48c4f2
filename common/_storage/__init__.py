"""Weights and the state of a training run, to a file and back. No file is ever run."""
