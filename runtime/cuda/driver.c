#include "runtime/cuda/driver.h"

#define DRIVER_SYMBOL(function) {SYMBOL_NAME(function), offsetof(Driver, function)},

bool driver_load(Driver *driver, polc_status *status) {
    static const Symbol symbols[] = {DRIVER_FUNCTIONS(DRIVER_SYMBOL)};
    Library library = {"libcuda.so.1", NULL, "install NVIDIA's driver, 580 or newer", symbols,
                       sizeof symbols / sizeof *symbols};
    return library_load(&library, driver, status);
}

static polc_code code_of(CUresult result) {
    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY: return POLC_OUT_OF_MEMORY;
    case CUDA_ERROR_STUB_LIBRARY:
    case CUDA_ERROR_NO_DEVICE:
    case CUDA_ERROR_INVALID_DEVICE:
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION: return POLC_UNAVAILABLE;
    default: return POLC_DEVICE_ERROR;
    }
}

bool driver_check(const Driver *driver, CUresult result, const char *function,
                  polc_status *status) {
    if (result == CUDA_SUCCESS)
        return true;
    const char *name = NULL;
    if (driver->cuGetErrorName(result, &name) != CUDA_SUCCESS || !name)
        name = "an unknown error";
    return FAIL(status, code_of(result), "CUDA: %s gave %s (%d)", function, name, (int)result);
}
