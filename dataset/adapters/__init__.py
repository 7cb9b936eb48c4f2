"""Thin adapters for torch, Paddle and Keras. Each module imports only its own framework."""

from dataset._loader import loader as _loader
from dataset.adapters import _serving

_PATCH = _serving.Patch(lambda: _loader)


def patch() -> _serving.Patch:
    """From now on, the frameworks' own MNIST and Fashion-MNIST loaders get their data from ours.

    That is torchvision, Keras, Paddle and scikit-learn's fetch_openml. None is imported here.
    The result has `undo()`, and can be used in a `with` statement.
    """
    return _PATCH.apply()
