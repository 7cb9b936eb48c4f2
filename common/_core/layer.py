"""What our layers share, apart from their mathematics: printing and copying."""

from __future__ import annotations

import inspect
from typing import Any, ClassVar

import numpy as np


class Layer:
    """A reader's layer need not inherit from this."""

    pass_names: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        for name in set(cls.pass_names) - set(dir(cls)):
            setattr(cls, name, None)

    def __repr__(self) -> str:
        return describe(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self.pass_names}


def describe(layer: Any) -> str:
    """Such as Affine(W: 784x100, b: 100), from the constructor's arguments that it keeps."""
    words = []
    for name in inspect.signature(type(layer).__init__).parameters:
        value = getattr(layer, name, None)
        if isinstance(value, np.ndarray) and value.ndim and not name.startswith("running"):
            words.append(f"{name}: {'x'.join(map(str, value.shape))}")
        elif np.isscalar(value) or name == "sample_shape":
            words.append(f"{name}={value!s}")
    return f"{type(layer).__name__}({', '.join(words)})"
