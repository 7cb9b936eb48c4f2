"""Thin adapters for torch, Paddle and Keras. Each module imports only its own framework."""

from dataset._loader import loader as _loader
from dataset.adapters import _downloads, _serving

_PATCH = _serving.Patch(lambda: _loader, _downloads.Downloads)


def patch() -> _serving.Patch:
    """From now on, the frameworks' own MNIST and Fashion-MNIST loaders get their data from ours.

    That is torchvision, Keras, Paddle and scikit-learn's fetch_openml. None is imported here.
    A script's own requests for MNIST's files, by urllib or requests, are answered too.
    The result has `undo()`, and can be used in a `with` statement.
    """
    return _PATCH.apply()
