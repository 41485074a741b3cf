#include "tests/device/driver/driver.h"

static bool wait_for_device(void) {
    return device_wait(current_context());
}

static int physical_device(void) {
    return current_context()->physical_device;
}

static void begin_part(void) {
    machine_begin_block(&driver.machine);
}

static void *access_operand(const void *address, uint64_t bytes, bool is_write,
                            const char *operand) {
    void *data = memory_access(&driver.machine, (uintptr_t)address, bytes, is_write);
    if (!data)
        machine_explain(&driver.machine, ", in %s", operand);
    return data;
}

static WorkResult fault(const char *message) {
    machine_fail(&driver.machine, CUDA_ERROR_LAUNCH_FAILED, "%s", message);
    return WORK_FAULTED;
}

const Services *test_gpu_services(void) {
    static const Services services = {
        .begin = call_begin,
        .end = call_end,
        .require = require,
        .create = object_create,
        .find = object_find,
        .find_if_alive = object_find_if_alive,
        .destroy = object_destroy,
        .is_in_graph = graphs_use,
        .enqueue = stream_enqueue,
        .is_capturing = stream_is_capturing,
        .wait_for_device = wait_for_device,
        .physical_device = physical_device,
        .counters = &driver.counters,
        .begin_part = begin_part,
        .access = access_operand,
        .fault = fault,
    };
    return &services;
}
