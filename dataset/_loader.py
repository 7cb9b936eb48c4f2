"""The loader, private helpers included, for the other modules of this package."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import mnist as loader
else:
    from dataset import mnist as loader

__all__ = ["loader"]
