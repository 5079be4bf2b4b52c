"""Writes the samples of `calibrate=` as a file that the compiler reads."""

import itertools
import logging
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import Array, as_numbers
from .errors import InputError

# Each input's shape, with None for an axis that follows a dim.
Shapes = Mapping[str, tuple[int | None, ...]]

# The compiler uses no more than this, so an endless iterable can be left there.
MOST_SAMPLES = 16384
MOST_BYTES = 1 << 30

log = logging.getLogger("ork")


def write_samples(samples: Iterable[Any], shapes: Shapes, path: Path) -> None:
    """Texts make a text file. Arrays, and dicts or tuples of them, make a .npz file."""
    if isinstance(samples, Mapping):
        # As in a .npz file, it has all the samples of each input in one array.
        if not any(name in samples for name in shapes):
            raise InputError(f"calibrate= has the keys {list(samples)}, but the model's inputs are {list(shapes)}")
        _save({name: as_numbers(name, samples[name]) for name in shapes if name in samples}, path)
        return
    items = iter(samples)
    first = list(itertools.islice(items, 1))
    if not first:
        raise InputError("calibrate= has no samples")
    items = itertools.islice(itertools.chain(first, items), MOST_SAMPLES)
    if isinstance(first[0], str):
        _write_texts(items, path)
    else:
        _write_arrays(items, shapes, path)


def _write_texts(texts: Iterator[Any], path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="surrogatepass") as file:
        for index, text in enumerate(texts):
            if not isinstance(text, str):
                raise InputError(f"sample {index} is a {type(text).__name__}, but the first was a text")
            file.write(text + "\n\n")


def _write_arrays(items: Iterator[Any], shapes: Shapes, path: Path) -> None:
    batches: dict[str, list[Array]] = {name: [] for name in shapes}
    size = 0
    for index, item in enumerate(items):
        for name, value in _by_name(index, item, list(shapes)).items():
            # A copy, since a reader of frames may fill the same array again.
            batches[name].append(_as_batch(index, name, as_numbers(name, value).copy(), shapes[name]))
            size += batches[name][-1].nbytes
        if size >= MOST_BYTES:
            log.info("calibration reads only the first %d samples, which fill 1 GiB", index + 1)
            break
    _save({name: _join(name, batches.pop(name)) for name in shapes}, path)


def _save(arrays: Mapping[str, Array], path: Path) -> None:
    # numpy.savez would take an input named "file" for its own argument.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array)


def _by_name(index: int, item: Any, names: list[str]) -> dict[str, Any]:
    if isinstance(item, Mapping):
        if all(name in item for name in names):
            return {name: item[name] for name in names}
    elif _is_tuple_of_inputs(item, names):
        if len(item) != len(names):
            raise InputError(f"sample {index} has {len(item)} parts, but the model's inputs are {names}; "
                             "leave out any labels")
        return dict(zip(names, item))
    elif len(names) == 1:
        return {names[0]: item}
    raise InputError(f"sample {index} must be a dict with the inputs {names}, or a tuple of them in that order")


def _is_tuple_of_inputs(item: Any, names: list[str]) -> bool:
    """A data loader turns a tuple into a list. But a list may also spell out one array."""
    if not isinstance(item, (tuple, list)) or not item:
        return False
    return bool(getattr(item[0], "ndim", 0)) or (len(item) == len(names) and isinstance(item[0], (tuple, list)))


def _as_batch(index: int, name: str, given: Array, shape: tuple[int | None, ...]) -> Array:
    """Gives the array a first axis of samples. It may lack the input's batch axis, or hold a larger batch."""
    array = given[np.newaxis] if given.ndim == len(shape) - 1 else given
    batch = shape[0] if shape else None
    if array.ndim == len(shape) and batch and len(array) % batch == 0:
        array = array.reshape(len(array) // batch, batch, *array.shape[1:])
    elif array.ndim == len(shape):
        array = array[np.newaxis]
    if array.ndim != len(shape) + 1 or any(want not in (None, got) for want, got in zip(shape, array.shape[1:])):
        wanted = ", ".join(str(length or "any") for length in shape)
        raise InputError(f"sample {index} of input '{name}' has the shape {given.shape}, not [{wanted}]")
    return array


def _join(name: str, batches: list[Array]) -> Array:
    """The compiler wants one shape, so samples that differ along an axis are laid end to end and cut again."""
    lengths = np.array([batch.shape[1:] for batch in batches])
    axes = np.flatnonzero((lengths != lengths[0]).any(axis=0))
    if len(axes) == 0:
        return np.concatenate(batches)
    if len(axes) > 1:
        raise InputError(f"the samples of input '{name}' differ in more than one axis; pad them to one shape")
    axis = int(axes[0])
    longest = int(lengths[:, axis].max())
    whole = np.concatenate([sample for batch in batches for sample in batch], axis)
    return np.stack(np.split(whole, range(longest, whole.shape[axis] + 1, longest), axis)[:-1])
