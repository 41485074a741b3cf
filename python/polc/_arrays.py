"""Other libraries' arrays, for the cases that the extension does not take by itself."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polc import _native
from polc._errors import Error, InvalidArgument

DLPACK_GPU_MEMORY = (2, 13)  # CUDA's own, and managed.
TYPE_NAMES = {"float32": "f32", "int64": "i64", "uint8": "u8", "bool": "bool"}
_NOUNS = {0: "input", 1: "output"}  # By polc_role.
_INT, _UINT, _FLOAT, _BFLOAT, _BOOL = 0, 1, 2, 4, 6  # DLPack's kinds of number.


class Wanted(NamedTuple):
    """What the model needs a value to be."""

    name: str
    role: int
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        return f"{_NOUNS.get(self.role, 'state')} '{self.name}'"

    @contextmanager
    def explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except (TypeError, ValueError, BufferError, OverflowError, RuntimeError) as error:
            kind = TYPE_NAMES[self.dtype.name]
            raise InvalidArgument(f"{self} must be {kind}, but {error}") from None


class TorchHooks(NamedTuple):
    """All that the extension needs of PyTorch for a call on one GPU. None of it runs Python."""

    tensor_type: type
    is_cuda: str
    to_dlpack: Any
    current_stream: Any  # Gives the handle, for a device's index.
    empty: Any
    empty_options: tuple[dict[str, Any], ...]  # By DLPack's kind of number.
    device: Any


def torch_hooks(index: int) -> TorchHooks:
    torch = sys.modules["torch"]
    device = torch.device("cuda", index)
    dtypes = {_INT: torch.int64, _UINT: torch.uint8, _FLOAT: torch.float32, _BOOL: torch.bool}
    return TorchHooks(
        torch.Tensor,
        sys.intern("is_cuda"),
        torch.utils.dlpack.to_dlpack,
        getattr(torch._C, "_cuda_getCurrentRawStream", None),  # A build for the CPU has none.
        torch.empty,
        tuple({"dtype": dtypes.get(kind), "device": device} for kind in range(_BOOL + 1)),
        device,
    )


def is_torch(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_on_gpu(value: Any) -> bool:
    if is_torch(value):
        return bool(value.is_cuda)
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in DLPACK_GPU_MEMORY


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


def adapt(value: Any, wanted: Wanted, is_written: bool) -> NDArray[Any]:
    """An aligned NumPy array of the wanted type. State may come from any GPU."""
    with wanted.explaining_failure():
        if is_on_gpu(value) and wanted.role in _NOUNS:
            raise InvalidArgument(f"{wanted} is on a GPU, but the model is on the CPU")
        if is_on_gpu(value) and not is_torch(value):
            return to_host(value, wanted, 0)
        array = _as_numpy(value, is_written)
        if not is_written:
            return _convert(array, wanted.dtype)
        if array.dtype != wanted.dtype:
            raise TypeError(f"it is {array.dtype}")
        if not array.flags.behaved:
            raise ValueError("it is read-only or unaligned")
        return array


def to_host(value: Any, wanted: Wanted, stream: int) -> NDArray[Any]:
    """A copy of a GPU array, in the wanted type."""
    with wanted.explaining_failure():
        raw, kind = _native.download(value, stream)
        if kind == _BFLOAT:
            raw, kind = np.asarray(raw.view("u2").astype("u4") << 16), _FLOAT
        letters = {_INT: "i", _UINT: "u", _FLOAT: "f", _BOOL: "b"}
        if kind not in letters:
            raise TypeError(f"it has DLPack's type {kind}")
        return _convert(raw.view(f"{letters[kind]}{raw.itemsize}"), wanted.dtype)


def to_torch(value: Any, wanted: Wanted, device: Any) -> Any:
    """A PyTorch CUDA tensor of the wanted type, by the same rules as on the host."""
    torch = sys.modules["torch"]
    if not (is_torch(value) and value.is_cuda):
        return torch.from_numpy(adapt(value, wanted, False)).to(device)
    with wanted.explaining_failure():
        is_real = wanted.dtype.kind == "f"
        if value.is_complex() or (value.is_floating_point() and not is_real):
            raise TypeError(f"it is {value.dtype}")
        if is_real or (wanted.dtype.kind == "i" and value.element_size() < 8):
            return value.detach().to(getattr(torch, wanted.dtype.name))
        return torch.from_numpy(_convert(_as_numpy(value, False), wanted.dtype)).to(device)


def require_writable(value: Any, wanted: Wanted, is_flagged: bool) -> None:
    """An old DLPack capsule, such as JAX gives, cannot say that it is read-only."""
    jax = sys.modules.get("jax")
    interface = getattr(value, "__cuda_array_interface__", {"data": (0, False)})
    if is_flagged or interface["data"][1] or (jax and isinstance(value, jax.Array)):
        raise InvalidArgument(f"{wanted} is read-only")
