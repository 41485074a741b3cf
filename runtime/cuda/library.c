#include "runtime/cuda/library.h"

bool library_load(const char *file, const Symbol *symbols, size_t count, void *table,
                  polc_status *status) {
    void *handle = dlopen(file, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!handle)
        return FAIL(status, POLC_UNAVAILABLE, "CUDA is not available: %s", dlerror());
    const char *missing = NULL;
    for (const Symbol *symbol = symbols; symbol < symbols + count && !missing; symbol++) {
        void *address = dlsym(handle, symbol->name);
        memcpy((char *)table + symbol->offset, &address, sizeof address);
        missing = address ? NULL : symbol->name;
    }
    dlclose(handle);
    return !missing || FAIL(status, POLC_UNAVAILABLE, "%s is too old: it lacks %s", file, missing);
}

#define DRIVER_SYMBOL(function) {SYMBOL_NAME(function), offsetof(Driver, function)},

bool driver_load(Driver *driver, polc_status *status) {
    static const Symbol symbols[] = {DRIVER_FUNCTIONS(DRIVER_SYMBOL)};
    return library_load("libcuda.so.1", symbols, sizeof symbols / sizeof *symbols, driver, status);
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
