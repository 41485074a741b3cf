/* The CPU as a device: lays out a model's memory, and runs an entry's stages. */
#include "runtime/device.h"

#include "runtime/cpu/processor.h"
#include "runtime/cpu/sharing.h"
#include "runtime/process.h"
#include "runtime/ranks.h"

enum { SPACE_ALIGNMENT = 256, PAGE_BYTES = 4096 };

/* An input or an output. Neither buffer costs memory until it is used. */
typedef struct {
    char *own;     /* What a view shows. */
    char *staging; /* Never seen by the caller, so nothing overlaps it. */
} PortBuffers;

typedef struct {
    const polc_entry_info *info;
    PortBuffers *ports; /* The inputs', then the outputs'. */
    char *cache;
    bool is_prepared; /* Whether the cache is up to date with the state. */
} EntryMemory;

typedef struct {
    const DeviceSetup *setup;
    const CpuProgram *program;
    EntryMemory *entries;
    void **addresses; /* Of this call's inputs, then of its outputs. */
    char *locals;
    int64_t local_bytes;
    Sharing sharing;
    Pool *pool;
    int64_t last_brief_call; /* When it ended. */
    CpuFrame frame;
} CpuDevice;

static const polc_entry_info init_info = {.name = "init"};

/* ---- Memory ---------------------------------------------------------------------------------- */

/* Carves one block. With a NULL base it only measures. */
typedef struct {
    char *base;
    size_t used;
} Carver;

static size_t round_up_to(size_t size, size_t multiple) {
    return (size + multiple - 1) / multiple * multiple;
}

static void *carve(Carver *carver, int64_t size) {
    char *start = carver->base ? carver->base + carver->used : NULL;
    carver->used += round_up_to((size_t)size, SPACE_ALIGNMENT);
    return start;
}

static int32_t port_count(const polc_entry_info *entry) {
    return entry->input_count + entry->output_count;
}

static int64_t port_bytes(const polc_entry_info *entry, int32_t port) {
    int32_t output = port - entry->input_count;
    return (output < 0 ? entry->inputs[port] : entry->outputs[output])->bytes;
}

/* What every call touches comes first, and fills the first huge pages. */
static void lay_out(CpuDevice *device, Carver *carver) {
    int32_t count = device->setup->info->entry_count + 1;
    int64_t scratch_bytes = 0, local_bytes = 0;
    device->frame.state = carve(carver, device->setup->state_bytes);
    for (int32_t i = 0; i < count; i++) {
        const CpuEntry *code = &device->program->entries[i];
        device->entries[i].cache = carve(carver, code->cache_bytes);
        scratch_bytes = code->scratch_bytes > scratch_bytes ? code->scratch_bytes : scratch_bytes;
        local_bytes = code->local_bytes > local_bytes ? code->local_bytes : local_bytes;
    }
    device->frame.scratch = carve(carver, scratch_bytes);
    /* A page between threads keeps one's prefetches out of the next one's memory. */
    device->local_bytes = (int64_t)round_up_to((size_t)local_bytes + PAGE_BYTES, PAGE_BYTES);
    device->locals = carve(carver, device->sharing.threads * device->local_bytes);
    for (EntryMemory *entry = device->entries; entry < device->entries + count; entry++) {
        for (int32_t port = 0; port < port_count(entry->info); port++) {
            entry->ports[port].own = carve(carver, port_bytes(entry->info, port));
            entry->ports[port].staging = carve(carver, port_bytes(entry->info, port));
        }
    }
}

static bool allocate_tables(CpuDevice *device, polc_status *status) {
    const polc_info *info = device->setup->info;
    Heap *heap = device->setup->heap;
    size_t entry_count = (size_t)info->entry_count + 1, most_ports = 0;
    device->entries = heap_allocate(heap, entry_count * sizeof(EntryMemory), status);
    if (!device->entries)
        return false;
    for (int32_t i = 0; i <= info->entry_count; i++) {
        EntryMemory *entry = &device->entries[i];
        entry->info = i < info->entry_count ? info->entries[i] : &init_info;
        size_t ports = (size_t)port_count(entry->info);
        most_ports = ports > most_ports ? ports : most_ports;
        entry->ports = heap_allocate(heap, ports * sizeof(PortBuffers), status);
        if (!entry->ports)
            return false;
    }
    device->addresses = heap_allocate(heap, most_ports * sizeof(void *), status);
    return device->addresses != NULL;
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
    if (!sharing_plan(program->entries, setup->info->entry_count + 1, setup->threads, setup->heap,
                      &device->sharing, status) ||
        !allocate_tables(device, status) || !allocate_spaces(device, status))
        return false;
    PoolSetup pool = {device->sharing.threads, device->sharing.pieces, &device->frame,
                      device->locals, device->local_bytes};
    device->pool = pool_new(&pool, setup->heap, status);
    *out_device = device;
    return device->pool != NULL;
}

static void cpu_destroy(void *device) {
    pool_stop(((CpuDevice *)device)->pool);
}

/* ---- Stages ---------------------------------------------------------------------------------- */

typedef struct {
    CpuDevice *device;
    const StageSharing *sharing;
    double fraction; /* Of the work at the limits of the bounds. 0 keeps it all on this thread. */
    double *stage_seconds;
    polc_status *status;
} Run;

static const char *space_base(const CpuFrame *frame, const CpuPlace *place) {
    switch (place->space) {
    case CPU_INPUT: return frame->inputs[place->index];
    case CPU_OUTPUT: return frame->outputs[place->index];
    case CPU_STATE: return frame->state;
    case CPU_CONSTANT: return frame->constants;
    case CPU_CALL: return (const char *)frame->call_words;
    case CPU_CACHE: return frame->cache;
    case CPU_SCRATCH: break;
    }
    return frame->scratch;
}

static char *address_of(const CpuFrame *frame, const CpuPlace *place) {
    int64_t offset = place->offset;
    for (int depth = 0; depth < CPU_LOOP_DEPTH; depth++)
        offset += place->loop_strides[depth] * frame->loop_steps[depth];
    return (char *)space_base(frame, place) + offset;
}

static void run_tasks(const Run *run, const CpuStage *stage) {
    CpuDevice *device = run->device;
    const StageSharing *sharing = &run->sharing[stage->index];
    if (sharing->shares.threads > 1 && run->fraction >= sharing->least_fraction) {
        pool_run(device->pool, &sharing->shares);
        return;
    }
    for (const CpuTask *task = stage->tasks; task < stage->tasks + stage->count; task++)
        task->run(&device->frame, device->locals, 0, task->tiles);
}

static bool run_timed(const Run *run, const CpuStage *stage) {
    int64_t start = run->stage_seconds ? process_nanoseconds() : 0;
    bool ok = true;
    if (stage->kind == CPU_TASKS)
        run_tasks(run, stage);
    else
        ok = ranks_sum(&run->device->setup->collectives,
                       (float *)address_of(&run->device->frame, &stage->place), stage->count,
                       run->status);
    if (run->stage_seconds)
        run->stage_seconds[stage->index] += 1e-9 * (double)(process_nanoseconds() - start);
    return ok;
}

static bool run_stages(const Run *run, CpuStages stages);

static bool run_loop(const Run *run, const CpuStage *loop) {
    for (int64_t i = 0; i < loop->count; i++) {
        run->device->frame.loop_steps[loop->depth] = loop->reverse ? loop->count - 1 - i : i;
        if (!run_stages(run, loop->bodies[0]))
            return false;
    }
    return true;
}

static bool run_branch(const Run *run, const CpuStage *branch) {
    bool condition = *address_of(&run->device->frame, &branch->place) != 0;
    return run_stages(run, branch->bodies[condition ? 0 : 1]);
}

static bool run_stages(const Run *run, CpuStages stages) {
    for (int32_t i = 0; i < stages.count; i++) {
        const CpuStage *stage = stages.items[i];
        bool ok = stage->kind == CPU_LOOP ? run_loop(run, stage)
                  : stage->kind == CPU_IF ? run_branch(run, stage)
                                          : run_timed(run, stage);
        if (!ok)
            return false;
    }
    return true;
}

/* ---- Calls ----------------------------------------------------------------------------------- */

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
    device->frame.inputs = (const void *const *)device->addresses;
    device->frame.outputs = device->addresses + input_count;
}

static void deliver_outputs(const CpuDevice *device, const DeviceCall *call) {
    const EntryMemory *entry = &device->entries[call->entry];
    const PortBuffers *ports = entry->ports + entry->info->input_count;
    for (int32_t i = 0; i < entry->info->output_count; i++) {
        const Operand *output = &call->outputs[i];
        if (device->frame.outputs[i] != ports[i].staging)
            continue;
        if (output->data)
            operand_unpack(output, ports[i].staging);
        else
            memcpy(ports[i].own, ports[i].staging, (size_t)output->info->bytes);
    }
}

static double used_fraction(const polc_entry_info *entry, const int64_t *words) {
    double largest = entry->bound_count ? 0 : 1;
    for (int32_t i = 0; i < entry->bound_count; i++) {
        double fraction = (double)words[WORD_BOUNDS + i] / (double)entry->bounds[i]->limit;
        largest = fraction > largest ? fraction : largest;
    }
    return largest;
}

static bool cpu_call(void *self, DeviceCall *call, polc_status *status) {
    CpuDevice *device = self;
    const CpuEntry *code = &device->program->entries[call->entry];
    EntryMemory *entry = &device->entries[call->entry];
    place_operands(device, call);
    device->frame.call_words = call->words;
    device->frame.cache = entry->cache;
    const EntrySharing *sharing = &device->sharing.entries[call->entry];
    Run run = {device, sharing->stages, used_fraction(entry->info, call->words),
               call->stage_seconds, status};
    /* Brief calls wake the workers only when they come often enough to keep them awake. */
    if (sharing->is_brief && process_nanoseconds() - device->last_brief_call > AWAKE_NANOSECONDS)
        run.fraction = 0;

    FloatMode callers_mode = float_mode();
    set_float_mode(KERNEL_FLOAT_MODE);
    entry->is_prepared = entry->is_prepared || run_stages(&run, code->prepare);
    bool ok = entry->is_prepared && run_stages(&run, code->stages);
    set_float_mode(callers_mode);

    if (sharing->is_brief)
        device->last_brief_call = process_nanoseconds();
    for (int32_t i = 0; i < code->dependent_count; i++)
        device->entries[code->dependents[i]].is_prepared = false;
    if (ok)
        deliver_outputs(device, call);
    return ok;
}

static bool cpu_synchronize(void *device, int64_t *words, polc_status *status) {
    (void)device, (void)words, (void)status;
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
    return ((CpuDevice *)device)->frame.state;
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
