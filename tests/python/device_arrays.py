"""Calls a CUDA model on device memory that is shared through DLPack. Run by test_on_cuda.py."""

import ctypes
from ctypes import byref, c_size_t, c_uint64, c_void_p

import numpy as np

import polc

driver = ctypes.CDLL("libcuda.so.1")
capsule_pointer = ctypes.pythonapi.PyCapsule_GetPointer
capsule_pointer.restype, capsule_pointer.argtypes = c_void_p, [ctypes.py_object, ctypes.c_char_p]


def cuda(function, *arguments):
    assert getattr(driver, function)(*arguments) == 0, function


class DeviceArray:
    """Borrows NumPy's description of a host twin, and points it at the device."""

    def __init__(self, values, stream):
        self.twin, self.stream, self.address = (
            values.astype(np.float32, order="K"),
            stream,
            c_uint64(),
        )
        self.consumers = []
        cuda("cuMemAlloc_v2", byref(self.address), c_size_t(self.twin.nbytes))
        cuda("cuMemcpyHtoDAsync_v2", self.address, *self._host(), stream)
        cuda("cuStreamSynchronize", stream)

    def _host(self):
        return c_void_p(self.twin.ctypes.data), c_size_t(self.twin.nbytes)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=None):
        self.consumers.append(stream)
        capsule = self.twin.__dlpack__()
        tensor = capsule_pointer(capsule, b"dltensor")
        c_uint64.from_address(tensor).value = self.address.value
        ctypes.c_int32.from_address(tensor + 8).value = 2
        return capsule

    def tolist(self):
        host, size = self._host()
        cuda("cuMemcpyDtoHAsync_v2", host, self.address, size, self.stream)
        cuda("cuStreamSynchronize", self.stream)
        return self.twin.tolist()


def main():
    source = "param w: f32[3] = 2.0\nentry f(x: f32[2, 3]) {\n y = w * x\n return y\n}"
    model = polc.compile(source=source, device="cuda", flags=["--arch=sm_80"])
    x = np.arange(6.0).reshape(2, 3)
    assert model.device == "cuda:0"
    assert model.f(x).y.tolist() == model.f(x.tolist()).y.tolist() == (2 * x).tolist()

    context, stream = c_void_p(), c_void_p()
    cuda("cuDevicePrimaryCtxRetain", byref(context), 0)
    cuda("cuCtxPushCurrent_v2", context)
    cuda("cuStreamCreate", byref(stream), 1)
    given, out = DeviceArray(np.asfortranarray(x), stream), DeviceArray(0 * x, stream)
    assert model.f(given).y.tolist() == (2 * x).tolist()
    model.load_state_dict({"w": DeviceArray(np.full(3, 3.0), stream)})
    assert model.f(given, out=out, stream=stream.value).y.tolist() == (3 * x).tolist()
    assert given.consumers == [1, stream.value]
    model.synchronize()
    try:
        polc.compile(source=source).f(given)
    except polc.InvalidArgument as error:
        print(error)


if __name__ == "__main__":
    main()
