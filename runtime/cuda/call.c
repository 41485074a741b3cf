/* One call: operands into the entry's ports, its graph, and operands out again.
 *
 * Host operands cross through the pinned twin of the ports, in one copy each way. Device operands
 * are moved by a kernel, unless they are the ports themselves. */
#include "runtime/cuda/gpu.h"

#include "runtime/cuda/transfer.h"

enum { TRANSFER_BLOCK_LIMIT = 1024 };

_Static_assert((int)TRANSFER_WORDS == (int)WORD_COUNT, "a transfer carries all the call words");
_Static_assert((int)TRANSFER_RANK == (int)DIMENSION_LIMIT, "a transfer takes any tensor");

/* An entry's inputs, or its outputs. */
typedef struct {
    const Operand *operands;
    const int64_t *offsets;
    int32_t count;
    bool is_input;
} Side;

typedef struct {
    Gpu *gpu;
    GpuEntry *entry;
    const DeviceCall *call;
    Side inputs, outputs;
    CUstream stream;
    polc_status *status;
} Call;

static char *port(const Call *c, const Side *side, int i) {
    return (char *)(c->entry->ports + side->offsets[i]);
}

static bool is_on_host(const Operand *operand) {
    return operand->data && !operand->on_device;
}

static bool needs_transfer(const Call *c, const Side *side, int i) {
    const Operand *operand = &side->operands[i];
    return operand->data && operand->on_device &&
           !(operand->is_packed && operand->data == port(c, side, i));
}

/* Whether the device operand lies in a port that this side's copies also use. */
static bool crosses_ports(const Call *c, const Side *side, const Operand *operand) {
    char *first, *end;
    operand_extent(operand, &first, &end);
    for (int i = 0; i < side->count; i++) {
        const Operand *other = &side->operands[i];
        bool is_used = !side->is_input || is_on_host(other) || needs_transfer(c, side, i);
        if (is_used && first < port(c, side, i) + other->info->bytes && port(c, side, i) < end)
            return true;
    }
    return false;
}

static bool check_device_operands(const Call *c, const Side *side) {
    for (int i = 0; i < side->count; i++) {
        const Operand *operand = &side->operands[i];
        if (!needs_transfer(c, side, i))
            continue;
        if (crosses_ports(c, side, operand))
            return FAIL(c->status, POLC_INVALID_ARGUMENT,
                        "the tensor for '%s' overlaps a view that the call is about to overwrite",
                        operand->info->name);
    }
    return true;
}

static int source_kind(const Operand *operand) {
    if (dtype_equal(operand->dtype, operand->info->dtype))
        return TRANSFER_AS_IS;
    switch (operand->dtype.code) {
    case POLC_INT: return TRANSFER_SIGNED;
    case POLC_FLOAT: return TRANSFER_FLOAT;
    case POLC_BFLOAT: return TRANSFER_BFLOAT;
    default: return TRANSFER_UNSIGNED;
    }
}

/* Axes that are contiguous at both ends become one. */
static TransferCopy describe_copy(const Operand *operand, char *packed, bool is_input) {
    int bytes = element_bytes(operand->dtype);
    TransferCopy copy = {.source = is_input ? operand->data : packed,
                         .target = is_input ? packed : operand->data,
                         .elements = 1,
                         .source_kind = source_kind(operand),
                         .source_bytes = bytes,
                         .target_bytes = element_bytes(operand->info->dtype)};
    int64_t packed_stride = copy.target_bytes;
    for (int axis = operand->info->ndim - 1; axis >= 0; axis--) {
        int64_t size = operand->shape[axis], own_stride = operand->strides[axis] * bytes;
        int64_t source_stride = is_input ? own_stride : packed_stride;
        int64_t target_stride = is_input ? packed_stride : own_stride;
        packed_stride *= operand->info->shape[axis];
        copy.elements *= size;
        if (size == 1)
            continue;
        __typeof__(&copy.axes[0]) last = &copy.axes[copy.rank ? copy.rank - 1 : 0];
        if (copy.rank > 0 && source_stride == last->size * last->source_stride &&
            target_stride == last->size * last->target_stride)
            last->size *= size;
        else
            copy.axes[copy.rank++] = (__typeof__(*last)){size, source_stride, target_stride};
    }
    return copy;
}

static bool launch_transfer(const Call *c, Transfer *transfer, int copies) {
    int64_t blocks = 1;
    for (int i = 0; i < copies; i++)
        if (transfer->copies[i].elements > blocks * CUDA_THREADS)
            blocks = (transfer->copies[i].elements + CUDA_THREADS - 1) / CUDA_THREADS;
    void *arguments[] = {transfer};
    return DRIVER(c->gpu, c->status, cuLaunchKernel, c->gpu->transfer,
                  blocks < TRANSFER_BLOCK_LIMIT ? (unsigned)blocks : TRANSFER_BLOCK_LIMIT,
                  copies ? copies : 1, 1, CUDA_THREADS, 1, 1, 0, c->stream, arguments, NULL);
}

static bool transfer_operands(const Call *c, const Side *side, bool with_words) {
    Transfer transfer;
    transfer.words_target = NULL;
    transfer.members = c->gpu->setup->members;
    transfer.copies[0].elements = 0;
    if (with_words) {
        transfer.words_target = (long long *)(c->entry->ports + c->entry->code->words_offset);
        memcpy(transfer.words, c->call->words, sizeof transfer.words);
    }
    int copies = 0;
    for (int i = 0; i < side->count; i++) {
        if (!needs_transfer(c, side, i))
            continue;
        if (copies == TRANSFER_COPIES) {
            if (!launch_transfer(c, &transfer, copies))
                return false;
            copies = 0;
        }
        transfer.copies[copies++] =
            describe_copy(&side->operands[i], port(c, side, i), side->is_input);
    }
    return (copies == 0 && !with_words) || launch_transfer(c, &transfer, copies);
}

static bool upload_ports(const Call *c, int64_t first, int64_t end) {
    return DRIVER(c->gpu, c->status, cuMemcpyHtoDAsync, c->entry->ports + first,
                  c->entry->host_ports + first, (size_t)(end - first), c->stream);
}

/* The end of what the operand fills of its port. */
static int64_t port_end(const Side *side, int i) {
    const Operand *operand = &side->operands[i];
    return side->offsets[i] + (operand->is_packed ? operand->bytes : operand->info->bytes);
}

/* Each run of host inputs takes one copy, and the words ride with a run that ends the inputs. */
static bool send_inputs(const Call *c) {
    GpuEntry *entry = c->entry;
    const Side *side = &c->inputs;
    size_t words_size = sizeof entry->words;
    bool are_there = entry->has_words && !entry->was_captured &&
                     memcmp(entry->words, c->call->words, words_size) == 0;
    bool needs_words = entry->code->reads_faults || (entry->code->reads_words && !are_there);
    entry->has_words = false;
    for (int i = 0, run_start = 0; i < side->count; i++) {
        if (!is_on_host(&side->operands[i])) {
            run_start = i + 1;
            continue;
        }
        operand_pack(&side->operands[i], entry->host_ports + side->offsets[i]);
        bool is_last = i + 1 == side->count;
        if (!is_last && is_on_host(&side->operands[i + 1]))
            continue;
        int64_t end = port_end(side, i);
        if (is_last && needs_words) {
            end = entry->code->words_offset;
            for (int32_t member = 0; member < c->gpu->setup->members;
                 member++, end += (int64_t)words_size)
                memcpy(entry->host_ports + end, c->call->words, words_size);
            needs_words = false;
        }
        if (!upload_ports(c, side->offsets[run_start], end))
            return false;
    }
    memcpy(entry->words, c->call->words, words_size);
    entry->has_words = transfer_operands(c, side, needs_words);
    return entry->has_words;
}

/* Brings the ports from the fault words up to `end` to the host, waits, and clears any faults on
 * the device as it sets them in `faults`. */
static bool download_ports(Gpu *gpu, GpuEntry *entry, int64_t end, Faults *faults,
                           polc_status *status) {
    int64_t first = entry->code->faults_offset, size = gpu->setup->members * (int)sizeof *faults;
    if (end < first + size)
        end = first + size;
    if (!DRIVER(gpu, status, cuMemcpyDtoHAsync, entry->host_ports + first, entry->ports + first,
                (size_t)(end - first), gpu->stream) ||
        !gpu_wait(gpu, status))
        return false;
    const Faults *raised = (const Faults *)(entry->host_ports + first);
    int64_t any = 0;
    for (int32_t member = 0; member < gpu->setup->members; member++) {
        for (int i = 0; i < FAULT_WORDS; i++) {
            int64_t *known = &faults[member].words[i], word = raised[member].words[i];
            *known = word > *known ? word : *known;
            any |= word;
        }
    }
    entry->has_unread_faults = any && !(DRIVER(gpu, status, cuMemsetD8Async, entry->ports + first,
                                               0, (size_t)size, gpu->stream) &&
                                        gpu_wait(gpu, status));
    return !entry->has_unread_faults;
}

static bool receive_outputs(const Call *c, Faults *faults) {
    const Side *side = &c->outputs;
    int64_t end = 0;
    for (int i = 0; i < side->count; i++)
        if (is_on_host(&side->operands[i]))
            end = port_end(side, i);
    if (end == 0 && !c->entry->code->can_fault)
        return gpu_wait(c->gpu, c->status);
    if (!download_ports(c->gpu, c->entry, end, faults, c->status))
        return false;
    for (int i = 0; i < side->count; i++)
        if (is_on_host(&side->operands[i]))
            operand_unpack(&side->operands[i], c->entry->host_ports + side->offsets[i]);
    return true;
}

/* A guarded call that has met a NaN must reach its end, where it is undone. */
static bool must_finish(const Gpu *gpu) {
    for (int32_t member = 0; member < gpu->setup->members; member++)
        if (gpu->waiting_call->faults[member].words[WORD_NOT_FINITE])
            return true;
    return false;
}

bool gpu_pause(Gpu *gpu, int64_t counted_steps, polc_status *status) {
    const DeviceSetup *setup = gpu->setup;
    const DeviceCall *call = gpu->waiting_call;
    Observer *observer = setup->observer;
    GpuEntry *entry = &gpu->entries[call->entry];
    if (!(entry->code->can_fault ? download_ports(gpu, entry, 0, call->faults, status)
                                 : gpu_wait(gpu, status)))
        return false;
    observer->has_met_nan = must_finish(gpu);
    if (!log_show_entry(setup->log, call->entry, status))
        return false;
    observer_add_steps(observer, counted_steps * setup->members);
    observer_report(observer);
    return !observer_wants_stop(observer) || observer->has_met_nan ||
           observer_stop(observer, status);
}

static bool queue_call(const Call *c, double *seconds) {
    c->entry->has_unread_faults = c->entry->code->can_fault;
    return send_inputs(c) && entry_launch(c->gpu, c->entry, c->stream, seconds, c->status) &&
           transfer_operands(c, &c->outputs, false);
}

/* The launches themselves go into the caller's graph, since a graph cannot be launched there. Nor
 * can a capture wait for earlier calls, so the caller orders its replays after them. */
static bool capture_call(const Call *c) {
    c->gpu->was_captured = c->entry->was_captured = true;
    return send_inputs(c) && entry_issue(c->gpu, c->entry, c->stream, c->status) &&
           transfer_operands(c, &c->outputs, false);
}

bool gpu_drain(Gpu *gpu, polc_status *status) {
    if (gpu->waiting_call || (!gpu->is_async_pending && !gpu->was_captured))
        return true;
    if (gpu->is_async_pending &&
        !(DRIVER(gpu, status, cuStreamWaitEvent, gpu->stream, gpu->async_done, 0) &&
          gpu_wait(gpu, status)))
        return false;
    /* The caller's graph may have been replayed at any time, on any stream. */
    if (gpu->was_captured &&
        !driver_check(&gpu->driver, gpu->driver.cuCtxSynchronize(), "cuCtxSynchronize", status))
        return false;
    for (GpuEntry *entry = gpu->entries; entry < gpu->entries + gpu->entry_count; entry++) {
        bool may_have_faults =
            entry->has_unread_faults || (entry->was_captured && entry->code->can_fault);
        if (may_have_faults && !download_ports(gpu, entry, 0, gpu->async_faults, status))
            return false;
    }
    gpu->is_async_pending = false;
    return true;
}

static bool call_async(const Call *c) {
    Gpu *gpu = c->gpu;
    CUstreamCaptureStatus capture;
    if (!DRIVER(gpu, c->status, cuStreamIsCapturing, c->stream, &capture))
        return false;
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return capture_call(c);
    if (gpu->is_async_pending &&
        !DRIVER(gpu, c->status, cuStreamWaitEvent, c->stream, gpu->async_done, 0))
        return false;
    bool queued = queue_call(c, NULL);
    polc_status ignored;
    gpu->is_async_pending = true;
    if (DRIVER(gpu, queued ? c->status : &ignored, cuEventRecord, gpu->async_done, c->stream))
        return queued;
    gpu->driver.cuStreamSynchronize(c->stream); /* Nothing later could be ordered after it. */
    return false;
}

static bool has_device_operand(const Side *side) {
    for (int i = 0; i < side->count; i++)
        if (side->operands[i].data && side->operands[i].on_device)
            return true;
    return false;
}

/* A caller who names no stream is taken to have filled device tensors on the default one. */
static bool call_and_wait(const Call *c, DeviceCall *call) {
    Gpu *gpu = c->gpu;
    if (!gpu_drain(gpu, c->status))
        return false;
    if ((has_device_operand(&c->inputs) || has_device_operand(&c->outputs)) &&
        !gpu_order(gpu, NULL, gpu->stream, c->status))
        return false;
    gpu->waiting_call = call;
    gpu->setup->observer->step_count = c->entry->code->counted_steps * gpu->setup->members;
    bool is_queued = queue_call(c, call->stage_seconds);
    gpu->waiting_call = NULL;
    if (is_queued && receive_outputs(c, call->faults))
        return true;
    /* What was queued may still use the pinned memory and the caller's tensors. */
    gpu->driver.cuStreamSynchronize(gpu->stream);
    return false;
}

bool gpu_call(Gpu *gpu, DeviceCall *call, polc_status *status) {
    const polc_info *info = gpu->setup->info;
    const polc_entry_info *signature =
        call->entry < info->entry_count ? info->entries[call->entry] : NULL;
    GpuEntry *entry = &gpu->entries[call->entry];
    Call c = {
        .gpu = gpu,
        .entry = entry,
        .call = call,
        .inputs = {call->inputs, entry->code->input_offsets, signature ? signature->input_count : 0,
                   true},
        .outputs = {call->outputs, entry->code->output_offsets,
                    signature ? signature->output_count : 0, false},
        .stream = call->is_async ? call->stream : gpu->stream,
        .status = status,
    };
    if (!check_device_operands(&c, &c.inputs) || !check_device_operands(&c, &c.outputs) ||
        (gpu->nccl && !nccl_is_healthy(gpu, status)))
        return false;
    return call->is_async ? call_async(&c) : call_and_wait(&c, call);
}
