#include "codegen/cuda/schedule/loads.h"

#include "codegen/cuda/schedule/cost.h"
#include "ir/plan/geometry.h"

static const Access *access_of(const Kernel *kernel, const Instr *instr) {
    return &kernel->accesses.items[instr->access];
}

static bool is_written_before(const Kernel *kernel, const Buffer *buffer, int end) {
    for (const Instr *instr = kernel->body.items; instr < kernel->body.items + end; instr++)
        if (instr_writes(instr) && access_of(kernel, instr)->buffer == buffer)
            return true;
    return false;
}

static bool has_only_parallel_axes(const Kernel *kernel) {
    return !kernel_has_role(kernel, AXIS_REDUCED) && !kernel_has_role(kernel, AXIS_ORDERED);
}

LoadTime load_time(const Kernel *kernel, int position, bool across_steps) {
    const Instr *instr = &kernel->body.items[position];
    if (instr->kind != INSTR_LOAD || instr->at != NO_VALUE)
        return LOAD_IN_PLACE;
    const Access *access = access_of(kernel, instr);
    bool is_written = is_written_before(kernel, access->buffer, kernel->body.count);
    bool is_local = is_in_shared_memory(access->buffer);
    Access fixed = {.buffer = access->buffer, .offset = access->offset};
    if (!is_written && !is_local && access_equal(access, &fixed) && kernel->axis_count > 0)
        return LOAD_ONCE;
    if (across_steps)
        return is_written ? LOAD_IN_PLACE : LOAD_EARLY;
    bool is_plain = kernel->kind == KERNEL_MATMUL || has_only_parallel_axes(kernel);
    return is_plain && !is_local && !is_written_before(kernel, access->buffer, position)
               ? LOAD_EARLY
               : LOAD_IN_PLACE;
}

int count_early_loads(const Kernel *kernel, bool across_steps) {
    int count = 0;
    for (int position = 0; position < kernel->body.count; position++)
        count += load_time(kernel, position, across_steps) == LOAD_EARLY;
    return count;
}

static bool stays_at_its_point(const Kernel *kernel, const Instr *write) {
    const Access *written = access_of(kernel, write);
    FOR_EACH (access, kernel->accesses)
        if (access->buffer == written->buffer && !access_equal(access, written))
            return false;
    return write->kind == INSTR_STORE && write->at == NO_VALUE;
}

const Kernel *private_loop_kernel(const Step *step) {
    if (step->kind != STEP_LOOP || step->bodies[0].count != 1)
        return NULL;
    const Kernel *kernel = step->bodies[0].items[0]->kernel;
    if (!kernel || !has_only_parallel_axes(kernel))
        return NULL;
    FOR_EACH (instr, kernel->body)
        if (instr_writes(instr) && !stays_at_its_point(kernel, instr))
            return NULL;
    return kernel;
}
