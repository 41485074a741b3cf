"""Other libraries' arrays, for the cases that the extension does not take by itself."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polc._errors import InvalidArgument

DLPACK_GPU_MEMORY = (2, 13)  # CUDA's own, and managed.
LEGACY_STREAM = 1  # How DLPack spells CUDA's stream 0.
TYPE_NAMES = {"float32": "f32", "int64": "i64", "uint8": "u8", "bool": "bool"}
_NOUNS = {0: "input", 1: "output"}  # By polc_role.


def is_torch(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_on_gpu(value: Any) -> bool:
    if is_torch(value):
        return bool(value.is_cuda)
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in DLPACK_GPU_MEMORY


def torch_dtype(dtype: np.dtype[Any]) -> Any:
    return getattr(sys.modules["torch"], dtype.name)


def export(value: Any, dtype: np.dtype[Any], is_written: bool, stream: int = 0) -> Any:
    """A DLPack capsule of a GPU array, whose producer has made `stream` wait for it."""
    if is_torch(value):
        value = value.detach()
        if not is_written and dtype.kind == "f":
            value = value.float()
        elif not is_written and dtype.kind == "i" and not value.is_floating_point():
            value = value.long()
    return value.__dlpack__(stream=stream or LEGACY_STREAM)


def _as_numpy(value: Any, is_written: bool) -> NDArray[Any]:
    if is_torch(value):
        if value.is_floating_point() and not is_written:
            value = value.float()  # NumPy has no bfloat16.
        return np.asarray(value.numpy(force=True))
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    return np.asarray(memoryview(value) if is_written or isinstance(value, bytes) else value)


def _convert(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Any real number becomes f32. The other types take only whole numbers that they can hold."""
    if dtype.kind == "f" and np.can_cast(array.dtype, np.longdouble):
        return array.astype(dtype)
    if dtype.kind == "f" or array.dtype.kind not in "biu":
        raise TypeError(f"it is {array.dtype}")
    converted = array.astype(dtype)
    if not np.array_equal(converted, array):
        raise ValueError(f"it holds {array[converted != array].flat[0]}")
    return converted


def adapt(value: Any, dtype: np.dtype[Any], name: str, role: int, is_written: bool) -> Any:
    """An aligned NumPy array of `dtype`, or a DLPack capsule."""
    try:
        if is_on_gpu(value):
            return export(value, dtype, is_written)
        array = _as_numpy(value, is_written)
        if not is_written:
            return _convert(array, dtype)
        if array.dtype != dtype:
            raise TypeError(f"it is {array.dtype}")
        if not array.flags.behaved:
            raise ValueError("it is read-only or unaligned")
        return array
    except (TypeError, ValueError, BufferError, OverflowError, RuntimeError) as error:
        subject = f"{_NOUNS.get(role, 'state')} '{name}'"
        raise InvalidArgument(f"{subject} must be {TYPE_NAMES[dtype.name]}, but {error}") from None
