/* polc run MODEL ENTRY */
#include "cli/batch.h"
#include "cli/commands.h"
#include "cli/eager.h"
#include "cli/job.h"
#include "cli/scalars.h"
#include "runtime/arguments.h"
#include "runtime/file/safetensors.h"

#include <inttypes.h>

enum { SHOWN_ELEMENTS = 8, SHOWN_DIGITS = 7 };

static void print_output(Compiler *c, const char *name, const polc_tensor *tensor) {
    int64_t count = tensor_elements(tensor);
    printf("%s: %s =", name, type_text(tensor->dtype, tensor->ndim, tensor->shape).text);
    for (int64_t i = 0; i < count && i < SHOWN_ELEMENTS; i++)
        printf(" %s", scalar_text(c, tensor->dtype, scalar_at(tensor->dtype, tensor->data, i),
                                  SHOWN_DIGITS));
    puts(count > SHOWN_ELEMENTS ? " ..." : "");
}

static void write_outputs(Session *session, const Batch *batch, AtomicFile *out) {
    int32_t count = batch->entry->output_count;
    TensorFile file = {NEW_ARRAY(session->compiler, StoredTensor, count), count};
    for (int32_t i = 0; i < count; i++) {
        const polc_tensor *tensor = &batch->outputs[i];
        polc_tensor_info sized = *batch->entry->outputs[i];
        sized.shape = tensor->shape;
        sized.bytes = tensor_elements(tensor) * element_bytes(tensor->dtype);
        file.tensors[i] = stored_tensor_of(&sized, tensor->data);
    }
    polc_status status;
    if (!tensor_file_write(&file, out, &session->heap, &status))
        require(session, &status);
}

/* The outputs take their place last, so that a save that fails leaves both files as they were. */
static void write_results(Session *session, const Batch *batch, AtomicFile *outputs) {
    polc_status status = {POLC_OK};
    if (outputs)
        write_outputs(session, batch, outputs);
    if (session->options.save)
        status = polc_save(session->model, session->options.save);
    if (outputs && status.code == POLC_OK)
        atomic_file_commit(outputs, false, &status);
    require(session, &status);
}

static void repeat_call(Session *session, const Batch *batch) {
    int64_t count = session->options.repeat ? session->options.repeat : 1;
    for (int64_t call = 1; call <= count; call++) {
        polc_status status = batch_call(session, batch);
        if (status.code != POLC_OK && call > 1)
            status_set(&status, status.code, "in call %" PRId64 " of %s", call, status.message);
        require(session, &status);
    }
}

static void check_written_path(Session *session, const char *path) {
    const polc_info *info = session->artifact.info;
    refuse_same_file(session->compiler, path, session->options.model, "the model");
    refuse_overwriting(session->compiler, path, &session->sources);
    for (int32_t i = 0; i < info->source_count; i++)
        refuse_same_file(session->compiler, path, info->sources[i]->path, "the model's source");
    polc_status status;
    if (path && !tensor_file_may_replace(path, &status))
        require(session, &status);
}

/* A checkpoint may take the place of the one loaded, and outputs that of the inputs. */
static void check_written_paths(Session *session) {
    const Options *options = &session->options;
    check_written_path(session, options->outputs);
    check_written_path(session, options->save);
    refuse_same_file(session->compiler, options->outputs, options->load,
                     "the state that is loaded");
    refuse_same_file(session->compiler, options->outputs, options->save, "the state that is saved");
    refuse_same_file(session->compiler, options->save, options->inputs, "the inputs");
}

static void print_line(void *context, int32_t member, const char *text) {
    const Session *session = context;
    if (polc_population(session->artifact.info))
        printf("[%d] ", member);
    puts(text);
    fflush(stdout);
}

static void show_printed_lines(Session *session) {
    if (!POLC_HAS(session->model, set_callbacks))
        return;
    polc_status status = polc_set_callbacks(session->model, &(polc_callbacks){session, print_line});
    require(session, &status);
}

void command_run(Session *session) {
    const Options *options = &session->options;
    if (options->mpi)
        job_join(session);
    int32_t rank = session->ranks ? session->ranks->rank : 0;
    if (is_source(options))
        eager_open(session);
    else
        session_open_artifact(session);
    check_written_paths(session);
    Random random = {options->seed + (uint64_t)rank};
    Batch batch =
        batch_for_options(session, session_entry(session, session->artifact.info), &random);
    AtomicFile *outputs =
        options->outputs ? session_create_file(session, options->outputs, 0666) : NULL;
    session_create_model(session);
    show_printed_lines(session);
    session_load_state(session);
    repeat_call(session, &batch);
    write_results(session, &batch, outputs);
    for (int32_t i = 0; !outputs && rank == 0 && i < batch.entry->output_count; i++)
        print_output(session->compiler, batch.entry->outputs[i]->name, &batch.outputs[i]);
    if (options->mpi)
        job_leave(session);
}
