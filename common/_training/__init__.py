"""What Trainer rests on: sources of batches, the state of a run, and its measurements."""
