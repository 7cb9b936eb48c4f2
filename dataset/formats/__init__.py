"""Any copy of MNIST or its relatives, in whatever form it came.

(x_train, t_train), (x_test, t_test) = read("archive.zip")
"""

from dataset.formats._idx import map_idx, write_idx
from dataset.formats._read import read

__all__ = ["map_idx", "read", "write_idx"]
