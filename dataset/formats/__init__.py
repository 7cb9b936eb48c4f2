"""Any copy of MNIST or its relatives, in whatever format it came.

Example::

    from dataset.formats import read

    (x_train, t_train), (x_test, t_test) = read("archive.zip")  # a file or a folder of yours

`_finding` goes from a path to the files of one data set, and `_readers` from a file to arrays.
FORMS, in `_forms`, is the table by which a file is recognised and handed to its reader.
"""

from dataset.formats._content import NotData, Piece
from dataset.formats._forms import FORMS, Form
from dataset.formats._read import read
from dataset.formats._readers.idx import map_idx, write_idx

__all__ = ["FORMS", "Form", "NotData", "Piece", "map_idx", "read", "write_idx"]
