/* One call: where the kernels find its operands, and how the outputs get back. */
#include "runtime/cpu/device.h"

static bool overlaps(const void *a, int64_t a_bytes, const void *b, int64_t b_bytes) {
    return (uintptr_t)a < (uintptr_t)b + (uintptr_t)b_bytes &&
           (uintptr_t)b < (uintptr_t)a + (uintptr_t)a_bytes;
}

/* An output without data goes to the entry's own buffer, where it is packed. */
static int64_t output_reach(const Operand *output) {
    return output->data ? output->bytes : output->info->bytes;
}

static bool is_taken(const CpuDevice *device, const DeviceCall *call, int32_t output,
                     const char *target) {
    int32_t input_count = device->entries[call->entry].info->input_count;
    int64_t bytes = output_reach(&call->outputs[output]);
    for (int32_t i = 0; i < input_count; i++)
        if (overlaps(target, bytes, device->addresses[i], call->inputs[i].bytes))
            return true;
    for (int32_t i = 0; i < output; i++)
        if (overlaps(target, bytes, device->addresses[input_count + i],
                     output_reach(&call->outputs[i])))
            return true;
    return false;
}

/* Kernels use the caller's memory wherever it is packed and overlaps nothing else. */
static void place_operands(CpuDevice *device, const DeviceCall *call) {
    const EntryMemory *entry = &device->entries[call->entry];
    int32_t input_count = entry->info->input_count;
    for (int32_t i = 0; i < input_count; i++) {
        const Operand *input = &call->inputs[i];
        device->addresses[i] = input->is_packed ? input->data : entry->ports[i].staging;
        if (!input->is_packed)
            operand_pack(input, device->addresses[i]);
    }
    for (int32_t i = 0; i < entry->info->output_count; i++) {
        const Operand *output = &call->outputs[i];
        const PortBuffers *port = &entry->ports[input_count + i];
        char *target = output->data ? output->data : port->own;
        bool is_direct = (output->is_packed || !output->data) && !is_taken(device, call, i, target);
        device->addresses[input_count + i] = is_direct ? target : port->staging;
    }
}

static void deliver_outputs(const CpuDevice *device, const DeviceCall *call) {
    const EntryMemory *entry = &device->entries[call->entry];
    const PortBuffers *ports = entry->ports + entry->info->input_count;
    for (int32_t i = 0; i < entry->info->output_count; i++) {
        const Operand *output = &call->outputs[i];
        if (device->addresses[entry->info->input_count + i] != ports[i].staging)
            continue;
        if (output->data)
            operand_unpack(output, ports[i].staging);
        else
            memcpy(ports[i].own, ports[i].staging, (size_t)output->info->bytes);
    }
}

bool cpu_call(void *self, DeviceCall *call, polc_status *status) {
    CpuDevice *device = self;
    const CpuEntry *code = &device->program->entries[call->entry];
    place_operands(device, call);
    device->call = call;
    device->callers_mode = float_mode();
    set_float_mode(KERNEL_FLOAT_MODE);
    bool ok = run_members(device, status);
    set_float_mode(device->callers_mode);

    device->entries[call->entry].is_prepared = ok;
    for (int32_t i = 0; i < code->dependent_count; i++)
        device->entries[code->dependents[i]].is_prepared = false;
    if (ok)
        deliver_outputs(device, call);
    return ok;
}
