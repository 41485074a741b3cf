#include "cli/eager.h"

#include "base/numbers.h"
#include "cli/scalars.h"
#include "codegen/artifact/describe.h"
#include "ir/plan/plan.h"
#include "passes/pipeline.h"
#include "runtime/device.h"

typedef struct {
    Scalar **inputs, **outputs;
    void *array; /* Room for any one of them, in its own type. */
} EntryBuffers;

typedef struct {
    Session *session;
    const Program *program;
    const int64_t *offsets;
    char *state;
    int32_t member; /* That is being run. */
    Reference *wide;
    Reference *narrow; /* In float32, only to trace. NULL once there is no need. */
    EntryBuffers *buffers;
} Eager;

static int64_t most_bytes(const polc_tensor_info *const *infos, int32_t count) {
    int64_t most = 0;
    for (int32_t i = 0; i < count; i++)
        most = max_i64(most, infos[i]->bytes);
    return most;
}

static EntryBuffers new_buffers(Session *session, const polc_entry_info *entry) {
    EntryBuffers buffers;
    buffers.inputs = new_scalars(session, entry->inputs, entry->input_count);
    buffers.outputs = new_scalars(session, entry->outputs, entry->output_count);
    buffers.array =
        session_allocate(session, max_i64(most_bytes(entry->inputs, entry->input_count),
                                          most_bytes(entry->outputs, entry->output_count)));
    return buffers;
}

static char *array_of(const Eager *eager, const State *state) {
    return eager->state + eager->member * eager->offsets[eager->program->states.count] +
           eager->offsets[state->index];
}

static void exchange_state(Eager *eager, Reference *reference, bool is_loading) {
    FOR_EACH (state, eager->program->states) {
        polc_dtype dtype = describe_dtype((*state)->type.dtype);
        int64_t count = shape_elements(&(*state)->type.shape);
        char *array = array_of(eager, *state);
        Scalar *scalars = reference_state(reference, *state);
        if (is_loading)
            scalars_from_array(dtype, array, count, scalars);
        else
            scalars_to_array(dtype, scalars, count, array);
    }
}

/* The member's part, which the reference lays out at this call's sizes, where a device leaves room
 * for the limits. */
static Operand tight_part(const Eager *eager, const Operand *whole, polc_tensor_info *info) {
    *info = member_tensor(eager->session->artifact.info, whole->info);
    int first = whole->info->ndim - info->ndim;
    info->shape = whole->shape + first;
    Operand part = {info, whole->data, whole->dtype};
    part.data += first ? eager->member * whole->strides[0] * element_bytes(whole->dtype) : 0;
    memcpy(part.shape, info->shape, (size_t)info->ndim * sizeof *part.shape);
    operand_lay_out(&part, whole->strides + first);
    return part;
}

static void take_input(const Eager *eager, const Operand *input, void *array, Scalar *scalars) {
    polc_tensor_info info;
    Operand part = tight_part(eager, input, &info);
    operand_pack(&part, array);
    scalars_from_array(info.dtype, array, part.bytes / element_bytes(info.dtype), scalars);
}

static void give_output(const Eager *eager, const Operand *output, void *array,
                        const Scalar *scalars) {
    polc_tensor_info info;
    Operand part = tight_part(eager, output, &info);
    scalars_to_array(info.dtype, scalars, part.bytes / element_bytes(info.dtype), array);
    operand_unpack(&part, array);
}

static ReferenceCall run_on(Eager *eager, Reference *reference, const DeviceCall *call) {
    const EntryBuffers *buffers = &eager->buffers[call->entry];
    ReferenceCall result = {.inputs = (const Scalar *const *)buffers->inputs,
                            .outputs = buffers->outputs};
    memcpy(result.bounds, call->words + WORD_BOUNDS, sizeof result.bounds);
    exchange_state(eager, reference, true);
    reference_call(reference, eager->program->entries.items[call->entry], &result);
    return result;
}

static void report_trace(Eager *eager, const ReferenceCall *narrow, const ReferenceCall *wide) {
    if (!eager->narrow || (!narrow->trace && !wide->trace))
        return;
    fputs(narrow->trace ? narrow->trace : wide->trace, stderr);
    if (!wide->trace)
        fputs("polc: note: this happens only in float32, as compiled code computes; the "
              "reference's own float64 results are finite\n",
              stderr);
    eager->narrow = NULL;
}

/* The reference is for finding out why the guard skipped a call, so it draws what that one drew. */
static void rewind_skipped_calls(Eager *eager) {
    FOR_EACH (state, eager->program->states) {
        int64_t *count = (int64_t *)array_of(eager, *state);
        if ((*state)->role == STATE_CALLS && *count < 0)
            *count = -1 - *count;
    }
}

static void call_entry(Eager *eager, DeviceCall *call) {
    const polc_entry_info *entry = eager->session->artifact.info->entries[call->entry];
    const EntryBuffers *buffers = &eager->buffers[call->entry];
    for (int32_t i = 0; i < entry->input_count; i++)
        take_input(eager, &call->inputs[i], buffers->array, buffers->inputs[i]);
    rewind_skipped_calls(eager);
    ReferenceCall narrow = eager->narrow ? run_on(eager, eager->narrow, call) : (ReferenceCall){0};
    ReferenceCall wide = run_on(eager, eager->wide, call);
    report_trace(eager, &narrow, &wide);
    for (int fault = 0; fault < FAULT_COUNT; fault++)
        call->faults[eager->member].words[fault] = wide.faults[fault];
    for (int32_t i = 0; i < entry->output_count; i++)
        give_output(eager, &call->outputs[i], buffers->array, buffers->outputs[i]);
}

static bool eager_call(void *device, DeviceCall *call, polc_status *status) {
    (void)status;
    Eager *eager = device;
    int32_t members = member_count(eager->session->artifact.info);
    for (eager->member = 0; eager->member < members; eager->member++) {
        if (call->entry < eager->program->entries.count)
            call_entry(eager, call);
        else
            reference_init(eager->wide, eager->session->options.seed + (uint64_t)eager->member);
        exchange_state(eager, eager->wide, false);
    }
    return true;
}

static bool eager_create(const DeviceSetup *setup, void **out_device, polc_status *status) {
    (void)status;
    *out_device = (void *)setup->program;
    return true;
}

static void eager_destroy(void *device) {
    (void)device;
}

static char *eager_state(void *device) {
    return ((Eager *)device)->state;
}

static bool eager_copy(void *device, void *target, const void *source, size_t size,
                       polc_status *status) {
    (void)device, (void)status;
    memcpy(target, source, size);
    return true;
}

/* `polc run` needs no views, and makes no asynchronous calls. */
static const DeviceApi eager_device = {.create = eager_create,
                                       .destroy = eager_destroy,
                                       .call = eager_call,
                                       .state = eager_state,
                                       .upload = eager_copy,
                                       .download = eager_copy};

void eager_open(Session *session) {
    FrontendOptions options = frontend_options(&session->options);
    eager_open_program(session, frontend_compile(session->compiler, session->options.model,
                                                 &options, &session->sources));
}

void eager_open_program(Session *session, Program *program) {
    Compiler *c = session->compiler;
    const Options *options = &session->options;
    program->population = (int)options->population;
    run_reference_pipeline(c, program);
    const polc_info *info = describe_program(c, program, path_stem(c, options->model));

    Eager *eager = NEW(c, Eager);
    *eager = (Eager){session, program, state_offsets(c, program)};
    eager->state =
        session_allocate(session, member_count(info) * eager->offsets[program->states.count]);
    ReferenceOptions mode = {.guard = options->guard, .trace = !options->no_trace};
    eager->wide = session_reference(session, program, mode);
    mode.float32 = true;
    eager->narrow = mode.trace ? session_reference(session, program, mode) : NULL;
    eager->buffers = NEW_ARRAY(c, EntryBuffers, info->entry_count);
    for (int32_t i = 0; i < info->entry_count; i++)
        eager->buffers[i] = new_buffers(session, info->entries[i]);

    Artifact *artifact = NEW(c, Artifact);
    *artifact =
        (Artifact){ARTIFACT_API(info), eager->offsets, .cpu = {&eager_device, eager},
                   .faults.sites = describe_sites(c, program), .logs = describe_logs(c, program)};
    session->artifact = (polc_artifact){.api = &artifact->api, .info = info};
}
