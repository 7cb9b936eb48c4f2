"""The course: one short lesson a file. Start with `python -m ch_examples.quickstart`."""
