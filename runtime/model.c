/* Creates and destroys instances. */
#include "runtime/model.h"

#include "runtime/ranks.h"

enum { THREAD_LIMIT = 1024 };

bool model_is_usable(const Model *model, polc_status *status) {
    status_clear(status);
    if (fork_witness_in_child(&model->witness))
        return FAIL(status, POLC_UNAVAILABLE,
                    "the model was created before a fork; a child process must create its own");
    return !observer_is_calling_back(&model->observer) ||
           FAIL(status, POLC_INVALID_ARGUMENT,
                "the model is in the middle of a call, so its callback cannot do this");
}

bool model_enter(Model *model, polc_status *status) {
    if (!model_is_usable(model, status))
        return false;
    lock_take(&model->lock);
    return true;
}

bool model_enter_to_read(Model *model, polc_status *status) {
    const Observer *observer = &model->observer;
    if (!observer_is_calling_back(observer))
        return model_enter(model, status);
    status_clear(status);
    if (observer->has_busy_members)
        return FAIL(status, POLC_INVALID_ARGUMENT,
                    "other threads are running members, so a callback or a signal handler cannot "
                    "read the state; stop the call, and read it then");
    return !observer->has_met_nan ||
           FAIL(status, POLC_NOT_FINITE,
                "the call has met a value that is not finite, and the guard has yet to undo it");
}

void model_leave(Model *model) {
    if (!observer_is_calling_back(&model->observer))
        lock_give(&model->lock);
}

Heap model_temporary_heap(const Model *model) {
    return (Heap){.allocator = model->heap.allocator};
}

/* The caller's struct may be of an older release, and shorter, or of a newer one. */
static bool copy_growing(void *own, size_t own_size, const void *given, size_t size,
                         polc_status *status) {
    memset(own, 0, own_size);
    if (!given)
        return true;
    memcpy(own, given, size < own_size ? size : own_size);
    for (size_t i = own_size; i < size; i++)
        if (((const char *)given)[i])
            return FAIL(status, POLC_INCOMPATIBLE, "an option is newer than this artifact");
    return true;
}

static bool check_options(const polc_options *options, polc_status *status) {
    const polc_collectives *ranks = options->collectives;
    const polc_allocator *allocator = options->allocator;
    if (options->device < POLC_DEFAULT_DEVICE || options->device > POLC_CUDA)
        return FAIL(status, POLC_INVALID_ARGUMENT, "the device must be POLC_CPU or POLC_CUDA");
    if (options->device_id < 0)
        return FAIL(status, POLC_INVALID_ARGUMENT, "the device_id is negative");
    if (options->threads < 0 || options->threads > THREAD_LIMIT)
        return FAIL(status, POLC_INVALID_ARGUMENT, "threads is %d, but must be from 0 to %d",
                    options->threads, THREAD_LIMIT);
    if (options->flags & ~(uint32_t)POLC_NO_GRAPH)
        return FAIL(status, POLC_INVALID_ARGUMENT, "the flags 0x%x are unknown", options->flags);
    if (allocator && !(allocator->allocate && allocator->release))
        return FAIL(status, POLC_INVALID_ARGUMENT, "the allocator lacks a function");
    if (ranks && (ranks->rank < 0 || ranks->rank >= ranks->rank_count))
        return FAIL(status, POLC_INVALID_ARGUMENT, "there is no rank %d among %d", ranks->rank,
                    ranks->rank_count);
    if (ranks && ranks->rank_count > 1 && !(ranks->all_reduce && ranks->broadcast))
        return FAIL(status, POLC_INVALID_ARGUMENT, "the collectives lack a function");
    return true;
}

static size_t most_operands(const polc_info *info) {
    int32_t most = 0;
    for (int32_t i = 0; i < info->entry_count; i++) {
        int32_t count = info->entries[i]->input_count + info->entries[i]->output_count;
        most = count > most ? count : most;
    }
    return (size_t)most;
}

/* Gives a model without its device yet, or NULL. */
static Model *model_new(const Artifact *artifact, const polc_options *options,
                        polc_status *status) {
    const polc_info *info = artifact->api.info;
    bool is_cuda = options->device == POLC_CUDA;
    const DeviceCode *code = is_cuda ? &artifact->cuda : &artifact->cpu;
    if (!code->api) {
        status_set(status, POLC_UNAVAILABLE, "%s has no %s code; compile it with --target %s",
                   info->name, is_cuda ? "CUDA" : "CPU", is_cuda ? "cuda" : "cpu");
        return NULL;
    }
    Heap heap = {.allocator = options->allocator ? *options->allocator : (polc_allocator){0}};
    Model *model = heap_allocate(&heap, sizeof *model, status);
    if (!model)
        return NULL;
    int32_t threads = is_cuda ? 1 : options->threads ? options->threads : process_cpu_count();
    polc_device device = {options->device, is_cuda ? options->device_id : 0};
    model->handle = (polc_model){&artifact->api, device, threads};
    model->artifact = artifact;
    model->info = info;
    model->heap = heap;
    model->copies.heap = model_temporary_heap(model);
    model->witness = fork_witness_new();
    model->device_api = code->api;
    model->observer.may_stop = options->collectives->rank_count == 1;
    model->setup = (DeviceSetup){.info = info,
                                 .program = code->program,
                                 .members = member_count(info),
                                 .observer = &model->observer,
                                 .state_bytes = artifact->state_offsets[info->state_count] +
                                                artifact->logs.bytes,
                                 .device_id = device.id,
                                 .threads = threads,
                                 .flags = options->flags,
                                 .collectives = *options->collectives,
                                 .heap = &model->heap};
    return model;
}

static bool lay_out_state_views(Model *model, polc_status *status) {
    const polc_info *info = model->info;
    size_t size = (size_t)info->state_count * sizeof *model->state_strides;
    model->state_strides = heap_allocate(&model->heap, size, status);
    for (int32_t i = 0; model->state_strides && i < info->state_count; i++) {
        const polc_tensor_info *state = info->states[i];
        int64_t *strides = model->state_strides[i], stride = 1;
        for (int axis = state->ndim - 1; axis > 0; stride *= state->shape[axis--])
            strides[axis] = stride;
        strides[0] = model->setup.state_bytes / element_bytes(state->dtype);
    }
    return model->state_strides != NULL;
}

static bool allocate_tables(Model *model, polc_status *status) {
    Heap *heap = &model->heap;
    size_t entries = (size_t)model->info->entry_count, operands = most_operands(model->info);
    model->operands = heap_allocate(heap, operands * sizeof(Operand), status);
    if (model->operands)
        model->faults = heap_allocate(heap, (size_t)model->setup.members * sizeof(Faults), status);
    if (model->faults)
        model->stage_seconds = heap_allocate(heap, entries * sizeof(double *), status);
    return model->stage_seconds && log_new(&model->handle, &model->setup.log, status) &&
           (!polc_population(model->info) || lay_out_state_views(model, status));
}

static bool create_device(Model *model, polc_status *status) {
    void *device = NULL;
    if (!model->device_api->create(&model->setup, &device, status))
        return false;
    model->device = device;
    return true;
}

/* `model` is NULL if this rank has already failed, which the others must hear of. */
static bool start(Model *model, const polc_options *options, polc_status *status) {
    const polc_collectives *ranks = options->collectives;
    bool is_allocated = model && allocate_tables(model, status);
    return ranks_all_succeeded(ranks, is_allocated, status) && model &&
           ranks_all_succeeded(ranks, create_device(model, status), status) &&
           ranks_all_succeeded(ranks, state_reseed(model, options->seed, status), status) &&
           ranks_all_succeeded(ranks, model_run_init(model, status), status) &&
           ranks_share_state(model, status);
}

polc_status polc_runtime_create(const polc_api *api, const polc_options *options,
                                size_t options_size, polc_model **out_model) {
    static const polc_collectives single_rank = {.rank_count = 1};
    if (!out_model)
        return polc_make_status(POLC_INVALID_ARGUMENT, "out_model", " is NULL");
    *out_model = NULL;
    polc_status status = {POLC_OK};
    polc_options own;
    if (!copy_growing(&own, sizeof own, options, options_size, &status) ||
        !check_options(&own, &status))
        return status;
    const Artifact *artifact = (const Artifact *)api;
    if (own.device == POLC_DEFAULT_DEVICE)
        own.device = artifact->cpu.api ? POLC_CPU : POLC_CUDA;
    if (!own.collectives)
        own.collectives = &single_rank;
    if (!ranks_check_alike(own.collectives, api->info, own.device, &status))
        return status;
    Model *model = model_new(artifact, &own, &status);
    if (start(model, &own, &status))
        *out_model = &model->handle;
    else if (model)
        polc_runtime_destroy(&model->handle);
    return status;
}

polc_status polc_runtime_set_callbacks(polc_model *handle, const polc_callbacks *callbacks,
                                       size_t size) {
    Model *model = (Model *)handle;
    polc_status status;
    polc_callbacks own;
    if (!model_enter(model, &status))
        return status;
    if (copy_growing(&own, sizeof own, callbacks, size, &status)) {
        model->observer.callbacks = own;
        log_show_all(model->setup.log, &status); /* What `init` has printed. */
    }
    model_leave(model);
    return status;
}

void polc_runtime_cancel(polc_model *handle) {
    atomic_store(&((Model *)handle)->observer.is_cancelled, true);
}

void polc_runtime_destroy(polc_model *handle) {
    Model *model = (Model *)handle;
    if (model->device && !fork_witness_in_child(&model->witness))
        model->device_api->destroy(model->device);
    fork_witness_free(&model->witness);
    heap_clear(&model->copies.heap);
    Heap heap = model->heap; /* The model is among its blocks. */
    heap_clear(&heap);
}
