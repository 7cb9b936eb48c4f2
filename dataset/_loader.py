"""The loader, with the names that it has for this package beside its public ones.

The stages of a load   Plan, find_on_disk, Found, fetch, requested_files, resolve_name
Files                  FILE_NAMES, key_of_name, walk, read_arrays, identify, write_whole
The cache              read_cache, CacheState
Parsers                IDX_TYPES, parse_idx, parse_idx_header, idx_bytes, unpickle, as_array
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import mnist as loader
else:
    from dataset import mnist as loader

__all__ = ["loader"]
