"""What Trainer rests on: checks of arguments, its place in the batches, and progress lines."""
