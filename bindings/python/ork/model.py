"""Loading a blob, and running it on NumPy arrays."""

import copy
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._native import Handle, StrPath, check, ffi, from_c, info_of, libork, libsim, new_struct, result_of, to_c
from .arrays import DTYPES, Array, as_integer, as_numbers, from_elements, to_elements
from .errors import InputError, SimulatorWarning

_DRIVERS = {"auto": libork.ORK_DRIVER_AUTO, "rknpu": libork.ORK_DRIVER_RKNPU, "rocket": libork.ORK_DRIVER_ROCKET}
DEVICES = [*_DRIVERS, "sim"]


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. An axis that follows a dim is a text, such as "T" or "2 * T"."""

    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]
    # An element of a quantised tensor stands for (element - zero_point) * scale. Any other has a scale of 0.
    scale: float
    zero_point: int


def _open_device(name: str) -> Handle:
    if name not in DEVICES:
        raise InputError(f"the device must be one of {', '.join(DEVICES)}, not {name!r}")
    device = ffi.new("ork_device **")
    if name == "sim":
        status = libsim.ork_sim_open(device)
    else:
        status = libork.ork_device_open(new_struct("ork_device_options", driver=_DRIVERS[name]), device)
    if name == "auto" and status == libork.ORK_ERROR_NO_DEVICE:
        warnings.warn("no NPU was found, so this runs on the simulator", SimulatorWarning, stacklevel=3)
        status = libsim.ork_sim_open(device)
    check(status)
    return Handle(device[0], libork.ork_device_close)


def machine_chip() -> str | None:
    """The chip of this machine's NPU, such as "rk3576"; None if no NPU can be opened."""
    device = ffi.new("ork_device **")
    if libork.ork_device_open(ffi.NULL, device) != libork.ORK_OK:
        return None
    try:
        return from_c(result_of("const char *", libork.ork_device_chip, device[0]))
    finally:
        libork.ork_device_close(device[0])


def _model_options(cores: Iterable[int] | None) -> Any:
    if cores is None:
        return ffi.NULL
    if not isinstance(cores, Iterable):
        raise InputError(f"cores must list the cores to use, such as [0, 1], not {cores!r}")
    chosen = {as_integer("each of cores", core) for core in cores}
    if not chosen or not chosen <= set(range(64)):
        raise InputError(f"cores must list some of the NPU's cores, counted from 0, not {sorted(chosen)}")
    return new_struct("ork_model_options", core_mask=sum(1 << core for core in chosen))


def _describe_all(model: Any, kind: str, count: Callable[..., int], describe: Callable[..., int]) -> dict[str, Any]:
    infos = [info_of(kind, describe, model, index) for index in range(result_of("size_t", count, model))]
    return {from_c(info.name): info for info in infos}


def _describe_inputs(model: Any) -> dict[str, Any]:
    return _describe_all(model, "ork_tensor_info", libork.ork_input_count, libork.ork_input_at)


def _describe_outputs(model: Any) -> dict[str, Any]:
    return _describe_all(model, "ork_tensor_info", libork.ork_output_count, libork.ork_output_at)


def _shape(info: Any) -> tuple[int, ...]:
    return tuple(info.shape[0:info.rank])


def _read_output(model: Any, info: Any) -> Array:
    data = ffi.new("const void **")
    check(libork.ork_output_in_place(model, info.name, data, info.bytes))
    return from_elements(ffi.buffer(data[0], info.bytes), info.type, _shape(info))


class Model:
    """A blob, loaded on the NPU or the simulator. Threads may share it; their runs take turns."""

    device: str  # "rknpu", "rocket" or "sim"
    dims: dict[str, int]  # The bound of each.
    inputs: dict[str, TensorInfo]
    outputs: dict[str, TensorInfo]

    def __init__(self, path: StrPath, device: str = "auto", *, cores: Iterable[int] | None = None) -> None:
        options = _model_options(cores)
        self._device = _open_device(device)
        with self._device as opened:
            self.device = from_c(result_of("const char *", libork.ork_device_name, opened))
            model = result_of("ork_model *", libork.ork_model_load_file_with, opened, to_c(path), options)
        self._handle = Handle(model, libork.ork_model_free, self._device)
        # Marks the Session whose text the state holds. Any other change of the state clears it.
        self._state_owner: object = None
        dims = _describe_all(model, "ork_dim_info", libork.ork_dim_count, libork.ork_dim_at)
        self.dims = {name: info.bound for name, info in dims.items()}
        self._input_infos = _describe_inputs(model)
        self.inputs = {name: self._tensor_info(info) for name, info in self._input_infos.items()}
        self.outputs = {name: self._tensor_info(info) for name, info in _describe_outputs(model).items()}

    def run(self, inputs: Mapping[str, ArrayLike], *, dims: Mapping[str, int] | None = None) -> dict[str, Array]:
        """Runs the model once. The arrays' shapes set the dims; `dims` is for any that no input shows."""
        if not isinstance(inputs, Mapping) or inputs.keys() != self.inputs.keys():
            given = list(inputs) if isinstance(inputs, Mapping) else f"a {type(inputs).__name__}"
            raise InputError(f"run needs a dict with the inputs {list(self.inputs)}, but was given {given}")
        arrays = {name: as_numbers(name, inputs[name]) for name in self.inputs}
        sizes = {**self.dims, **self._find_dims(arrays), **(dims or {})}
        with self._handle as model:
            for name, size in sizes.items():
                check(libork.ork_set_dim(model, to_c(name), as_integer(f"dim {name}", size)))
            for name, info in _describe_inputs(model).items():
                if arrays[name].shape != _shape(info):
                    at_dims = f", which in this run is {_shape(info)}" if self.dims else ""
                    raise self._shape_error(name, arrays[name], at_dims)
                elements = to_elements(name, arrays[name], info.type)
                check(libork.ork_set_input(model, info.name, ffi.from_buffer(elements), elements.nbytes))
            self._state_owner = None
            check(libork.ork_run(model))
            return {name: _read_output(model, info) for name, info in _describe_outputs(model).items()}

    def meta(self, key: str) -> str | None:
        """The text of one of the source's `meta` statements."""
        value = ffi.new("const char **")
        with self._handle as model:
            return from_c(value[0]) if libork.ork_get_meta(model, to_c(key), value) == libork.ORK_OK else None

    def reset_state(self) -> None:
        """Sets every `state` tensor back to zeros."""
        with self._handle as model:
            self._state_owner = None
            check(libork.ork_reset_state(model))

    def clone(self, *, cores: Iterable[int] | None = None) -> "Model":
        """A model that shares these weights, starts with a copy of this state, and can run at the same time."""
        twin = copy.copy(self)
        with self._handle as model:
            cloned = result_of("ork_model *", libork.ork_model_clone_with, model, _model_options(cores))
        twin._handle = Handle(cloned, libork.ork_model_free, self._device)
        return twin

    def close(self) -> None:
        """Frees the model's memory now. Otherwise that happens when it is collected."""
        self._handle.close()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _tensor_info(self, info: Any) -> TensorInfo:
        shape: list[int | str] = list(_shape(info))
        for axis in range(info.rank):
            if info.dim[axis] >= 0:
                factor = f"{info.factor[axis]} * " if info.factor[axis] != 1 else ""
                addend = f" + {info.addend[axis]}" if info.addend[axis] else ""
                shape[axis] = factor + list(self.dims)[info.dim[axis]] + addend
        return TensorInfo(DTYPES[info.type], tuple(shape), info.scale, info.zero_point)

    def _find_dims(self, arrays: Mapping[str, Array]) -> dict[str, int]:
        """The first axis that follows a dim sets it. `run` then checks every shape in full."""
        found: dict[str, int] = {}
        for name, info in self._input_infos.items():
            if arrays[name].ndim != info.rank:
                raise self._shape_error(name, arrays[name], "")
            for axis, length in enumerate(arrays[name].shape):
                if info.dim[axis] < 0:
                    continue
                dim = list(self.dims)[info.dim[axis]]
                size = (length - info.addend[axis]) // info.factor[axis]
                if not 1 <= size <= self.dims[dim]:
                    raise self._shape_error(name, arrays[name], f", with {dim} from 1 to {self.dims[dim]}")
                found.setdefault(dim, size)
        return found

    def _shape_error(self, name: str, array: Array, detail: str) -> InputError:
        wanted = ", ".join(map(str, self.inputs[name].shape))
        return InputError(f"input '{name}' has the shape {array.shape}, but the model takes [{wanted}]{detail}")
