"""A model's weights to and from a file: .npz, or the book's pickled dict.

Both have the arrays under their keys. In an .npz, which is a zip file, each array's comment has its
names as JSON. So np.load gives the arrays, and nothing else.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import pickle
import shutil
import threading
import zipfile
from collections.abc import Iterator, Mapping, MutableMapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from common._arrays.types import Array
from common._layers.declarations import Slot, state_slots
from common._layers.names import Names, keys_by_name, matching_keys, names_by_key
from common._layers.params import Params
from common._layers.references import replace_arrays
from common._storage.unpickle import unpickle

_RENAMING = threading.Lock()  # Windows refuses two renames onto one name at once
_OLD_TORCH_OPENING = b"\x80\x02\x8a\x0al\xfc\x9cF"


class _PortableArray(NamedTuple):
    """Unpickles as an ndarray under NumPy 1 and 2 alike, which NumPy's own pickles do not."""

    array: Array

    def __reduce__(self) -> tuple[Any, ...]:
        return np.ndarray, (self.array.shape, self.array.dtype.str, bytearray(self.array.tobytes()))


@contextlib.contextmanager
def writing_whole(path: Path) -> Iterator[BinaryIO]:
    """An interrupted write, or a full disk, leaves the earlier file as it was."""
    path = path.resolve()  # through a link, to the file that it stands for
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise PermissionError(f"{path} is read-only. Make it writable, or choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}.{os.urandom(4).hex()}.part")
    try:
        with open(unfinished, "x+b") as file:
            if path.exists():
                shutil.copymode(path, unfinished)
            yield file
        with _RENAMING:
            os.replace(unfinished, path)
    finally:
        unfinished.unlink(missing_ok=True)


def write_arrays(
    path: Path, arrays: dict[str, Any], as_pickle: bool = False, names: Names | None = None
) -> None:
    for key, array in arrays.items():
        if np.asarray(array).dtype.hasobject:
            raise ValueError(f"{key} cannot be saved. Keep it as a number or an array of numbers.")
    with writing_whole(path) as file:
        if as_pickle:
            pickle.dump(
                {key: _PortableArray(np.asarray(a)) for key, a in arrays.items()}, file, protocol=5
            )
        else:
            np.savez(file, **arrays)
            with zipfile.ZipFile(file, "a") as archive:
                for key, entry in zip(arrays, archive.infolist()):
                    entry.comment = json.dumps(names[key]).encode() if names else b""
                archive.comment = b""  # setting this makes it write its list of entries again


def read_arrays(path: Path) -> dict[str, Array]:
    """Tells the format by the content, and never runs code from the file."""
    content = path.read_bytes()
    if b"/data.pkl" in content[:512] or content.startswith(_OLD_TORCH_OPENING):
        raise ValueError(
            f"{path} is a torch checkpoint. Load it into its model with torch, and then call "
            "common.exchange.copy_weights(model, network)."
        )
    try:
        if content.startswith(b"PK"):
            return dict(np.load(io.BytesIO(content), allow_pickle=False))
        return unpickle(content)
    except Exception as error:  # a damaged file can raise nearly anything
        raise ValueError(
            f"{path} is not a whole file of weights ({error}). Expected what save_params or "
            "save_state writes, or the book's pickled dict of arrays: save or copy it again."
        ) from None


def require_same_shapes(
    stored: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]], path: object
) -> None:
    for key in [*shapes, *stored]:
        found = np.shape(stored[key]) if key in stored else "none"
        if found != shapes.get(key):
            raise ValueError(
                f"Parameter {key}: this network has {shapes.get(key, 'none')}, but {path} has "
                f"{found}. Build the network with the sizes that it was saved with."
            )


def assign_param(params: MutableMapping[str, Any], key: str, value: Array) -> None:
    """In place if it can be, for whoever else holds the array."""
    current = params[key]
    if not isinstance(current, np.ndarray):
        params[key] = value.item()
    elif current.flags.writeable:
        current[...] = value
    else:
        params[key] = value.astype(current.dtype)


def weights_of(params: Params) -> dict[str, Any]:
    """The parameters, frozen or not, and the state. Running values are None before any pass."""
    slots = {key: params.slots[key] for key in params.holders} | state_slots(params.layers)
    return params.added | {key: slot.get() for key, slot in slots.items()}


def under_first_keys(params: Params, stored: Mapping[str, Any]) -> dict[str, Any]:
    """An array that two layers share may have been stored under both keys. The later one counts."""
    first_keys = {id(slots[0].get()): key for key, slots in params.holders.items()}
    return {
        first_keys[id(params.slots[key].get())] if key in params.slots else key: value
        for key, value in stored.items()
    }


def lone_values(params: Params) -> dict[str, Any]:
    """The arrays that an older file may lack. They then keep their values."""
    return {key: slot.get() for key, slot in params.slots.items() if slot.is_lone}


def save_weights(params: Params, path: Path) -> None:
    arrays = {key: value for key, value in weights_of(params).items() if value is not None}
    write_arrays(path, arrays, path.suffix.lower() == ".pkl", names_by_key(params))


class LeftOut(NamedTuple):
    """What a partial load did not do, by the weights' names."""

    not_loaded: list[str]  # the model's weights, which keep their values
    not_used: list[str]  # the file's


def load_weights(params: Params, path: Path, partial: bool) -> LeftOut | None:
    stored, own_names = read_arrays(path), names_by_key(params)
    if "contents" in stored:
        raise ValueError(f"{path} holds a whole run, from save_state. Use trainer.load_state.")
    names = _names_in(path)
    stored_shapes = {key: np.shape(value) for key, value in stored.items()}
    same_keys = {key: key for key in stored}
    if not partial:
        keys = matching_keys(names, own_names, stored_shapes, path) if names else same_keys
        assign_weights(params, {to: stored[key] for to, key in keys.items()}, path)
        return None

    own, slots = weights_of(params), params.slots | state_slots(params.layers)
    keys = {
        to: key
        for to, key in (keys_by_name(names, own_names) if names else same_keys).items()
        if to in own and to in slots and _shape_of(slots[to]) == stored_shapes[key]
    }
    if not keys:
        raise ValueError(
            f"No weight in {path} has the name and the shape of one of this model's. Its first is "
            f"{_first_name(names or stored)}, and this model's is {_first_name(own_names)}."
        )
    assign_weights(params, own | {to: stored[key] for to, key in keys.items()}, path)
    return LeftOut(
        not_loaded=[own_names[key][0] for key in own if key not in keys],
        not_used=[names.get(key, [key])[0] for key in stored if key not in keys.values()],
    )


def _names_in(path: Path) -> Names:
    """There are none in a pickle, or in an .npz from np.savez or a release before 0.5.0."""
    with open(path, "rb") as file:
        entries = zipfile.ZipFile(file).infolist() if file.read(2) == b"PK" else []
    return {e.filename.removesuffix(".npy"): json.loads(e.comment) for e in entries if e.comment}


def _first_name(names: dict[str, Any]) -> str:
    return next(
        (value[0] if isinstance(value, list) else key for key, value in names.items()), "none"
    )


def _shape_of(slot: Slot) -> tuple[int, ...]:
    """Running values are None until the first pass, and then have gamma's shape."""
    return np.shape(getattr(slot.layer, "gamma", 0) if slot.get() is None else slot.get())


def assign_weights(params: Params, stored: Mapping[str, Any], source: Path | str) -> None:
    """Copy the stored values into the layers. After an error, nothing has changed."""
    states = state_slots(params.layers)
    stored = under_first_keys(params, lone_values(params) | dict(stored))
    slots = params.slots | states
    arrays = {key: np.array(value) for key, value in stored.items() if value is not None}
    shapes = {key: np.shape(value) for key, value in params.items()}
    for key, slot in slots.items():
        if key in arrays and key not in shapes:  # frozen parameters may be left out
            shapes[key] = _shape_of(slot) or arrays[key].shape
    require_same_shapes(arrays, shapes, source)
    absent = [key for key in states if key not in stored]
    needed = [key for key in absent if not _is_unset(states[key], params, arrays)]
    if needed:
        raise ValueError(
            f"{source} has no running values or other state: {', '.join(needed)}, so predictions "
            "would be wrong. Save with save_params, which keeps them. Or take the weights alone "
            "with network.params.update(...), and then run some batches with train_flg=True."
        )

    for key, value in arrays.items():
        if key in params.holders:
            assign_held(params, key, value)
        elif key in params:
            assign_param(params, key, value)
        else:
            if value.dtype.kind == "f":
                value = value.astype(_number_type(params, value))
            slots[key].set(value if value.ndim else value.item())
    for key in states:
        if stored.get(key) is None:
            states[key].set(None)


def _number_type(params: Params, value: Array) -> Any:
    weights = [slot.get() for slot in params.slots.values()]
    return getattr(params.network, "dtype", None) or [*weights, value][0].dtype


def assign_held(params: Params, key: str, value: Array) -> None:
    """As `assign_param`, for a layer's array. If that is frozen, it stays so."""
    current = params.slots[key].get()
    if current.flags.writeable:
        current[...] = value
    else:
        replace_arrays(params.layers, {id(current): value.astype(current.dtype)})


def _is_unset(state: Slot, params: Params, arrays: dict[str, Array]) -> bool:
    """Whether the stored layer had none either, as a batch normalisation that never trained."""
    if state.name not in ("running_mean", "running_var"):
        return state.get() is None
    own = {s.name: arrays.get(key) for key, s in params.slots.items() if s.layer is state.layer}
    return bool(np.all(own.get("gamma") == 1) and not np.any(own.get("beta", 0)))
