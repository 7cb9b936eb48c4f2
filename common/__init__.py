"""The model side: the fish book's layers, optimizers, networks and trainer, in pure NumPy."""
