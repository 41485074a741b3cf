/* Modules, their functions, and launches. */
#include "tests/device/driver/driver.h"

#include <stdlib.h>
#include <string.h>

enum { NEWEST_PTX = 98, GRID_HEIGHT_LIMIT = 65535, BLOCK_DEPTH_LIMIT = 64 };
enum { WIDEST_LOAD = 16 }; /* One that the compiler has widened may pass the last parameter. */

typedef struct {
    Compiler memory;
    const char *text;
    const PtxModule *ptx;
    CUfunction *functions; /* For each kernel. */
    Region *globals;
} Module;

typedef struct {
    CUmodule module;
    const PtxKernel *kernel;
    int dynamic_shared_limit;
} Function;

static void parse(Compiler *c, void *context) {
    Module *module = context;
    module->ptx = ptx_parse(c, module->text, memory_next_address(&driver.machine));
    module->functions = NEW_ARRAY(c, CUfunction, module->ptx->kernels.count);
}

static bool load_globals(Module *module) {
    uint64_t size = (uint64_t)module->ptx->globals.count;
    if (size == 0)
        return true;
    module->globals = memory_allocate(&driver.machine, size, current_device(), false);
    if (!module->globals)
        return decline(CUDA_ERROR_OUT_OF_MEMORY);
    memcpy(module->globals->data, module->ptx->globals.items, size);
    memory_mark_initialised(module->globals);
    return true;
}

static void destroy_module(void *contents) {
    Module *module = contents;
    for (int i = 0; module->functions && i < module->ptx->kernels.count; i++)
        object_destroy(module->functions[i]);
    if (module->globals)
        memory_free(&driver.machine, module->globals);
    compiler_free(&module->memory);
}

static bool load(Module *module) {
    compiler_init(&module->memory);
    if (!compiler_try(&module->memory, parse, module))
        return require(false, CUDA_ERROR_INVALID_PTX, "%s", module->memory.error);
    if (module->ptx->version > NEWEST_PTX)
        return decline(CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    return require(module->ptx->target <= driver.arch, CUDA_ERROR_INVALID_PTX,
                   "PTX for sm_%d cannot run on sm_%d", module->ptx->target, driver.arch) &&
           load_globals(module);
}

/* No cubin fits this device, which leaves a caller the PTX. */
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    if (call_begin(__func__, IN_CONTEXT | ALLOCATES | UNSAFE) && require_pointer(module) &&
        require_pointer(image) &&
        (strncmp(image, "\177ELF", 4) != 0 || decline(CUDA_ERROR_NO_BINARY_FOR_GPU))) {
        CUmodule handle;
        Module *contents = object_create(OBJECT_MODULE, sizeof *contents, destroy_module, &handle);
        contents->text = image;
        if (load(contents))
            *module = handle;
        else
            object_destroy(handle);
    }
    return call_end();
}

CUresult cuModuleUnload(CUmodule hmod) {
    if (call_begin(__func__, IN_CONTEXT | RELEASES | UNSAFE) && object_find(OBJECT_MODULE, hmod)) {
        device_wait(current_context());
        object_destroy(hmod);
    }
    return call_end();
}

static bool find_function(CUmodule handle, Module *module, const char *name, CUfunction *out) {
    for (int i = 0; i < module->ptx->kernels.count; i++) {
        const PtxKernel *kernel = module->ptx->kernels.items[i];
        if (strcmp(kernel->name, name) != 0)
            continue;
        if (!module->functions[i]) {
            Function *function =
                object_create(OBJECT_FUNCTION, sizeof *function, NULL, &module->functions[i]);
            *function = (Function){handle, kernel, PLAIN_SHARED_LIMIT - kernel->shared_bytes};
        }
        *out = module->functions[i];
        return true;
    }
    return decline(CUDA_ERROR_NOT_FOUND);
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
    Module *module = call_begin(__func__, IN_CONTEXT) ? object_find(OBJECT_MODULE, hmod) : NULL;
    if (module && require_pointer(hfunc) && require_pointer(name))
        find_function(hmod, module, name, hfunc);
    return call_end();
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value) {
    Function *function =
        call_begin(__func__, IN_CONTEXT) ? object_find(OBJECT_FUNCTION, hfunc) : NULL;
    if (function && attrib != CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT &&
        require(attrib == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CUDA_ERROR_INVALID_VALUE,
                "attribute %d cannot be set", attrib) &&
        require(value >= 0 && value <= shared_memory_limit() - function->kernel->shared_bytes,
                CUDA_ERROR_INVALID_VALUE, "a block of sm_%d has at most %d bytes of shared memory",
                driver.arch, shared_memory_limit()))
        function->dynamic_shared_limit = value;
    return call_end();
}

typedef struct {
    CUmodule module;
    Launch launch;
    char parameters[];
} KernelCall;

static WorkResult run_kernel(void *arguments, bool is_awaited) {
    (void)is_awaited;
    KernelCall *call = arguments;
    if (!object_find_if_alive(OBJECT_MODULE, call->module)) {
        machine_fail(&driver.machine, CUDA_ERROR_LAUNCH_FAILED, "its module has been unloaded");
        return WORK_FAULTED;
    }
    call->launch.parameters = call->parameters;
    driver.counters.kernels_run++;
    return machine_launch(&driver.machine, &call->launch) ? WORK_DONE : WORK_FAULTED;
}

static bool check_shape(const Function *function, const Launch *launch) {
    const CUresult invalid = CUDA_ERROR_INVALID_VALUE;
    const unsigned *grid = launch->grid, *block = launch->block;
    int bound = launch->kernel->max_threads ? launch->kernel->max_threads : MAX_BLOCK_THREADS;
    double threads = (double)block[0] * block[1] * block[2];
    return require(grid[0] && grid[1] && grid[2] && threads > 0, invalid, "a dimension is zero") &&
           require(grid[0] <= INT32_MAX && grid[1] <= GRID_HEIGHT_LIMIT &&
                       grid[2] <= GRID_HEIGHT_LIMIT,
                   invalid, "the grid is too large") &&
           require(threads <= bound && block[2] <= BLOCK_DEPTH_LIMIT, invalid,
                   "the block is too large for %s", launch->kernel->name) &&
           require(launch->dynamic_shared_bytes <= (unsigned)function->dynamic_shared_limit,
                   invalid, "%s may have %d bytes of dynamic shared memory, not %u",
                   launch->kernel->name, function->dynamic_shared_limit,
                   launch->dynamic_shared_bytes);
}

static void issue_kernel(const Function *function, Launch launch, CUstream stream, void **values) {
    const PtxKernel *kernel = launch.kernel;
    size_t size = sizeof(KernelCall) + (size_t)kernel->parameter_bytes + WIDEST_LOAD;
    KernelCall *call = allocate_zeroed(size);
    launch.counters = kernel_counters(kernel->name);
    *call = (KernelCall){function->module, launch};
    FOR_EACH (parameter, kernel->parameters)
        memcpy(call->parameters + parameter->offset, *values++, (size_t)parameter->bytes);
    if (stream_enqueue(stream,
                       &(WorkOrder){kernel->name, run_kernel, call, size, function->module}))
        driver.counters.kernel_launches += !stream_is_capturing(stream);
    free(call);
}

/* Only a kernel's work belongs to a module. */
static bool follows_kernel(CUstream handle) {
    const Stream *stream = stream_find(handle);
    const Task *last = !stream ? NULL : stream->capture ? stream->last_captured : stream->last;
    return last && (last->is_done || object_find_if_alive(OBJECT_MODULE, work_owner(last->work)));
}

static bool take_attributes(const CUlaunchConfig *config, Launch *launch) {
    for (unsigned i = 0; i < config->numAttrs; i++) {
        const CUlaunchAttribute *attribute = &config->attrs[i];
        if (!require(attribute->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                     CUDA_ERROR_NOT_SUPPORTED, "launch attribute %d is not modelled",
                     attribute->id))
            return false;
        launch->starts_early = attribute->value.programmaticStreamSerializationAllowed;
    }
    return !launch->starts_early ||
           require(driver.arch >= 90 && follows_kernel(config->hStream), CUDA_ERROR_NOT_SUPPORTED,
                   "a dependent launch needs sm_90, and comes straight after a kernel");
}

static void launch_kernel(const CUlaunchConfig *config, CUfunction handle, void **values,
                          void **extra) {
    const Function *function = object_find(OBJECT_FUNCTION, handle);
    if (!function)
        return;
    Launch launch = {function->kernel,
                     {config->gridDimX, config->gridDimY, config->gridDimZ},
                     {config->blockDimX, config->blockDimY, config->blockDimZ},
                     config->sharedMemBytes};
    if (require(!extra, CUDA_ERROR_INVALID_VALUE, "parameters are taken only as kernelParams") &&
        (launch.kernel->parameters.count == 0 || require_pointer(values)) &&
        check_shape(function, &launch) && take_attributes(config, &launch))
        issue_kernel(function, launch, config->hStream, values);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra) {
    CUlaunchConfig config = {gridDimX,  gridDimY,  gridDimZ,       blockDimX,
                             blockDimY, blockDimZ, sharedMemBytes, hStream};
    if (call_begin(__func__, IN_CONTEXT))
        launch_kernel(&config, f, kernelParams, extra);
    return call_end();
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams,
                          void **extra) {
    if (call_begin(__func__, IN_CONTEXT) && require_pointer(config))
        launch_kernel(config, f, kernelParams, extra);
    return call_end();
}
