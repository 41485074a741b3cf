/* The CPU as a device: lays out a model's memory. */
#include "runtime/cpu/device.h"

enum { SPACE_ALIGNMENT = 256, PAGE_BYTES = 4096 };

static const polc_entry_info init_info = {.name = "init"};

/* Carves one block. With a NULL base it only measures. */
typedef struct {
    char *base;
    size_t used;
} Carver;

static int64_t round_up_to(int64_t size, int64_t multiple) {
    return (size + multiple - 1) / multiple * multiple;
}

static void *carve(Carver *carver, int64_t size) {
    char *start = carver->base ? carver->base + carver->used : NULL;
    carver->used += (size_t)round_up_to(size, SPACE_ALIGNMENT);
    return start;
}

static int32_t port_count(const polc_entry_info *entry) {
    return entry->input_count + entry->output_count;
}

static int64_t port_bytes(const polc_entry_info *entry, int32_t port) {
    int32_t output = port - entry->input_count;
    return (output < 0 ? entry->inputs[port] : entry->outputs[output])->bytes;
}

static int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* A page between threads keeps one's prefetches out of the next one's memory. */
static ThreadLayout lay_out_thread(int64_t local_bytes, int64_t ports, int64_t scratch_bytes) {
    ThreadLayout layout = {.addresses = round_up_to(local_bytes, SPACE_ALIGNMENT)};
    layout.scratch = layout.addresses + round_up_to(ports * (int)sizeof(void *), SPACE_ALIGNMENT);
    layout.bytes = round_up_to(layout.scratch + scratch_bytes + PAGE_BYTES, PAGE_BYTES);
    return layout;
}

/* What every call touches comes first, and fills the first huge pages. */
static void lay_out(CpuDevice *device, Carver *carver) {
    int32_t count = device->setup->info->entry_count + 1, members = device->setup->members;
    int64_t scratch_bytes = 0, local_bytes = 0, ports = 0;
    device->state = carve(carver, members * device->setup->state_bytes);
    for (int32_t i = 0; i < count; i++) {
        const CpuEntry *code = &device->program->entries[i];
        EntryMemory *entry = &device->entries[i];
        entry->cache_bytes = round_up_to(code->cache_bytes, SPACE_ALIGNMENT);
        entry->caches = carve(carver, members * entry->cache_bytes);
        scratch_bytes = larger(scratch_bytes, code->scratch_bytes);
        local_bytes = larger(local_bytes, code->local_bytes);
        ports = larger(ports, port_count(entry->info));
    }
    device->frame.scratch = carve(carver, scratch_bytes);
    device->thread = lay_out_thread(local_bytes, ports, members > 1 ? scratch_bytes : 0);
    device->thread_memory = carve(carver, device->sharing.threads * device->thread.bytes);
    device->addresses = carve(carver, ports * (int)sizeof(void *));
    for (EntryMemory *entry = device->entries; entry < device->entries + count; entry++) {
        for (int32_t port = 0; port < port_count(entry->info); port++) {
            int64_t bytes = port_bytes(entry->info, port);
            entry->ports[port].own = carve(carver, bytes);
            entry->ports[port].staging = carve(carver, bytes);
            entry->ports[port].member_bytes = bytes / members;
        }
    }
}

static bool allocate_tables(CpuDevice *device, polc_status *status) {
    const polc_info *info = device->setup->info;
    Heap *heap = device->setup->heap;
    size_t entry_count = (size_t)info->entry_count + 1;
    device->entries = heap_allocate(heap, entry_count * sizeof(EntryMemory), status);
    if (!device->entries)
        return false;
    for (int32_t i = 0; i <= info->entry_count; i++) {
        EntryMemory *entry = &device->entries[i];
        entry->info = i < info->entry_count ? info->entries[i] : &init_info;
        size_t ports = (size_t)port_count(entry->info);
        entry->ports = heap_allocate(heap, ports * sizeof(PortBuffers), status);
        if (!entry->ports)
            return false;
    }
    return true;
}

static bool allocate_spaces(CpuDevice *device, polc_status *status) {
    Carver measure = {0};
    lay_out(device, &measure);
    Carver carver = {heap_allocate(device->setup->heap, measure.used, status)};
    lay_out(device, &carver);
    return carver.base != NULL;
}

static bool cpu_create(const DeviceSetup *setup, void **out_device, polc_status *status) {
    const CpuProgram *program = setup->program;
    if (!processor_check_features(program->features, status))
        return false;
    CpuDevice *device = heap_allocate(setup->heap, sizeof *device, status);
    if (!device)
        return false;
    *device = (CpuDevice){.setup = setup, .program = program};
    device->frame.constants = program->constants;
    if (!sharing_plan(setup, run_members_apart, &device->sharing, status) ||
        !allocate_tables(device, status) || !allocate_spaces(device, status))
        return false;
    PoolSetup pool = {device->sharing.threads, device->sharing.pieces, &device->frame,
                      device->thread_memory,   device->thread.bytes,   report_while_waiting};
    device->pool = pool_new(&pool, setup->heap, status);
    *out_device = device;
    return device->pool != NULL;
}

static void cpu_destroy(void *device) {
    pool_stop(((CpuDevice *)device)->pool);
}

static bool cpu_synchronize(void *device, Faults *faults, polc_status *status) {
    (void)device, (void)faults, (void)status;
    return true;
}

static bool cpu_buffer(void *device, int32_t index, polc_role role, int32_t port, void **out_data,
                       polc_status *status) {
    (void)status;
    const EntryMemory *entry = &((CpuDevice *)device)->entries[index];
    *out_data = entry->ports[role == POLC_INPUT ? port : entry->info->input_count + port].own;
    return true;
}

static char *cpu_state(void *device) {
    return ((CpuDevice *)device)->state;
}

static bool cpu_download(void *device, void *target, const void *source, size_t size,
                         polc_status *status) {
    (void)device, (void)status;
    memcpy(target, source, size);
    return true;
}

static bool cpu_upload(void *self, void *target, const void *source, size_t size,
                       polc_status *status) {
    CpuDevice *device = self;
    for (int32_t i = 0; i < device->setup->info->entry_count; i++)
        device->entries[i].is_prepared = false;
    return cpu_download(device, target, source, size, status);
}

const DeviceApi polc_cpu_device = {cpu_create, cpu_destroy, cpu_call,   cpu_synchronize,
                                   cpu_buffer, cpu_state,   cpu_upload, cpu_download};
