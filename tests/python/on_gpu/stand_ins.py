"""Arrays on the test GPU that behave as PyTorch's, JAX's and CuPy's, none of which can use it.

Like theirs, the allocator hands freed memory out again at once, on the stream that had it.
"""

import ctypes
import sys
import types
from collections import defaultdict
from contextlib import contextmanager
from ctypes import byref, c_size_t, c_uint64, c_void_p

import numpy as np

driver = ctypes.CDLL("libcuda.so.1")
capsule_pointer = ctypes.pythonapi.PyCapsule_GetPointer
capsule_pointer.restype, capsule_pointer.argtypes = c_void_p, [ctypes.py_object, ctypes.c_char_p]
BLOCK_BYTES = 1024
BFLOAT = 4


def cuda(function, *arguments):
    assert getattr(driver, function)(*arguments) == 0, function


class Gpu:
    """A device, with the stream on which the libraries now work."""

    def __init__(self, index):
        self.index, self.context = index, c_void_p()
        cuda("cuInit", 0)
        cuda("cuDevicePrimaryCtxRetain", byref(self.context), index)
        self.stream = self.new_stream()
        self.free_blocks = defaultdict(list)

    def call(self, function, *arguments):
        cuda("cuCtxPushCurrent_v2", self.context)
        cuda(function, *arguments)
        cuda("cuCtxPopCurrent_v2", byref(c_void_p()))

    def make(self, function, *arguments):
        handle = c_void_p()
        self.call(function, byref(handle), *arguments)
        return handle.value

    def new_stream(self):
        return self.make("cuStreamCreate", 1)

    def allocate(self):
        blocks = self.free_blocks[self.stream]
        return blocks.pop() if blocks else self.make("cuMemAlloc_v2", c_size_t(BLOCK_BYTES))

    def order(self, stream, waiter):
        event = c_void_p(self.make("cuEventCreate", 2))
        self.call("cuEventRecord", event, c_void_p(stream))
        self.call("cuStreamWaitEvent", c_void_p(waiter), event, 0)

    @contextmanager
    def capture(self):
        """Gives a function that replays the graph. As PyTorch does, it first stocks its pool."""
        self.free_blocks[self.stream] += [self.allocate() for _ in range(8)]
        stream, graph, executable = c_void_p(self.stream), c_void_p(), c_void_p()
        self.call("cuCtxSynchronize")
        self.call("cuStreamBeginCapture_v2", stream, 0)
        try:
            yield lambda: self.call("cuGraphLaunch", executable, stream)
        finally:
            self.call("cuStreamEndCapture", stream, byref(graph))
        self.call("cuGraphInstantiateWithFlags", byref(executable), graph, c_uint64(0))


GPUS = [Gpu(0), Gpu(1)]


class Block:
    def __init__(self, gpu):
        self.address, self.pool = gpu.allocate(), gpu.free_blocks[gpu.stream]

    def __del__(self):
        self.pool.append(self.address)


class Twin(np.ndarray):
    """NumPy describes it for DLPack, and its capsule keeps the block alive."""


class Array:
    """Its values arrive in the order of its GPU's current stream."""

    kind = None  # DLPack's, for a type that NumPy lacks.

    def __init__(self, values, gpu=GPUS[0], is_filled=True):
        self.twin, self.gpu = np.array(values, order="K").view(Twin), gpu
        self.twin.block = Block(gpu)
        if is_filled:
            self.fill(values)

    def _copy(self, function, *ends):
        self.gpu.call(function, *ends, c_size_t(self.twin.nbytes), c_void_p(self.gpu.stream))

    def _ends(self):
        return c_void_p(self.twin.block.address), c_void_p(self.twin.ctypes.data)

    def fill(self, values):
        self.twin[...] = values
        self._copy("cuMemcpyHtoDAsync_v2", *self._ends())

    def fetch(self):
        self._copy("cuMemcpyDtoHAsync_v2", *self._ends()[::-1])
        self.gpu.call("cuStreamSynchronize", c_void_p(self.gpu.stream))
        return np.array(self.twin)

    def tolist(self):
        return self.fetch().tolist()

    def capsule(self, flags=None):
        if flags is None:
            capsule = self.twin.__dlpack__()
            tensor = capsule_pointer(capsule, b"dltensor")
        else:
            capsule = self.twin.__dlpack__(max_version=(1, 0))
            tensor = capsule_pointer(capsule, b"dltensor_versioned") + 32
            c_uint64.from_address(tensor - 8).value = flags
        c_uint64.from_address(tensor).value = self.twin.block.address
        (ctypes.c_int32 * 2).from_address(tensor + 8)[:] = self.__dlpack_device__()
        if self.kind is not None:
            ctypes.c_uint8.from_address(tensor + 20).value = self.kind
        return capsule

    def __dlpack_device__(self):
        return 2, self.gpu.index

    def __dlpack__(self, stream):
        """It predates DLPack's versions."""
        if stream != self.gpu.stream:
            self.gpu.order(self.gpu.stream, stream)
        return self.capsule()


class CupyArray(Array):
    flags = 0

    def __dlpack__(self, stream, max_version=None):
        unversioned = super().__dlpack__(stream)
        return self.capsule(self.flags) if max_version else unversioned


class JaxArray(Array):
    """It gives an old capsule whatever it is asked for."""

    @property
    def __cuda_array_interface__(self):
        return {"data": (self.twin.block.address, True)}

    def __dlpack__(self, stream, max_version=None):
        return super().__dlpack__(stream)


class Tensor(Array):
    is_cuda = True

    def __dlpack__(self, stream, max_version=None):
        if self.gpu is not GPUS[0]:
            raise BufferError("its device is not the current one")
        return super().__dlpack__(stream)

    dtype = property(lambda self: self.twin.dtype)

    def detach(self):
        return self

    def is_complex(self):
        return self.dtype.kind == "c"

    def is_floating_point(self):
        return self.dtype.kind == "f"

    def element_size(self):
        return self.dtype.itemsize

    def to(self, dtype):
        return Tensor(self.fetch().astype(dtype), self.gpu)

    def float(self):
        return self.to(np.float32)

    def numpy(self, force):
        return self.fetch()


def install_torch():
    torch = sys.modules["torch"] = types.ModuleType("torch")
    namespace = types.SimpleNamespace
    vars(torch).update({name: np.dtype(name) for name in ("float32", "int64", "uint8", "bool")})
    torch.Tensor = Tensor
    torch.device = lambda kind, index: GPUS[index]
    torch.empty = lambda shape, dtype, device: Tensor(np.empty(shape, dtype), device, False)
    torch.from_numpy = lambda array: namespace(to=lambda device: Tensor(array, device))
    torch.utils = namespace(dlpack=namespace(to_dlpack=Tensor.capsule))
    torch._C = namespace(_cuda_getCurrentRawStream=lambda index: GPUS[index].stream)
