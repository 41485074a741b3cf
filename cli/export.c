/* polc export MODEL ENTRY -o NAME.c
 *
 * The state is that of an instance in the eager reference, so that an artifact can be exported on a
 * machine that cannot run it. ONNX is written by the Python package, from what --json prints. */
#include "driver/export.h"

#include "cli/commands.h"
#include "cli/eager.h"
#include "cli/scalars.h"
#include "codegen/artifact/describe.h"
#include "passes/freeze.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool has_suffix(const char *path, const char *suffix) {
    const char *dot = strrchr(basename(path), '.');
    return dot && dot != basename(path) && strcasecmp(dot, suffix) == 0;
}

static _Noreturn void refuse_population(Compiler *c) {
    fail_at(c, NULL,
            "a population cannot be exported; copy one member into a single model, as with "
            "single.copy_from(population, member=0), and export that");
}

static void check_output(Session *session) {
    Compiler *c = session->compiler;
    const Options *options = &session->options;
    refuse_same_file(c, options->output, options->model, "the model");
    refuse_same_file(c, options->output, options->load, "the state that is loaded");
    if (options->population)
        refuse_population(c);
    if (options->json)
        return;
    if (has_suffix(options->output, ".onnx"))
        fail_at(c, NULL,
                "ONNX is written by polc's Python package: pip install 'polc[onnx]', and give the "
                "same arguments to its polc command, or to python -m polc");
    if (!has_suffix(options->output, ".c") || strpbrk(basename(options->output), "\"\\\n")) {
        session->failure_code = EXIT_BAD_USAGE;
        fail_usage(c, EXPORT, "-o names a file such as policy.c or policy.onnx, not '%s'",
                   options->output);
    }
}

static Program *open_program(Session *session) {
    const Options *options = &session->options;
    if (is_source(options)) {
        FrontendOptions frontend = frontend_options(options);
        frontend.is_silent = true;
        return frontend_compile(session->compiler, options->model, &frontend, &session->sources);
    }
    session_open_artifact(session);
    if (polc_population(session->artifact.info))
        refuse_population(session->compiler);
    Program *program = session_artifact_program(session);
    polc_close(&session->artifact);
    return program;
}

static const Scalar *const *read_state(Session *session) {
    const polc_info *info = session->artifact.info;
    Scalar **values = new_scalars(session, info->states, info->state_count);
    for (int32_t i = 0; i < info->state_count; i++) {
        const polc_tensor_info *state = info->states[i];
        void *array = session_allocate(session, state->bytes);
        polc_named_tensor tensor = {state->name, polc_host_tensor(state, array)};
        polc_status status = polc_read_state(session->model, &tensor, 1);
        require(session, &status);
        scalars_from_array(state->dtype, array, info_elements(state), values[i]);
    }
    return (const Scalar *const *)values;
}

static void stage_text(Session *session, const char *path, const char *text) {
    refuse_overwriting(session->compiler, path, &session->sources);
    polc_status status;
    if (!atomic_file_write(session_create_file(session, path, 0666), text, strlen(text), &status))
        require(session, &status);
}

/* The user has not named this file, so it may be something else of theirs. */
static void refuse_other_header(Compiler *c, const char *path, const char *text) {
    char start[sizeof "/* The entry '"] = "";
    FILE *old = fopen(path, "r");
    if (!old)
        return;
    bool is_export = fgets(start, sizeof start, old) && strncmp(start, text, sizeof start - 1) == 0;
    fclose(old);
    if (!is_export)
        fail_at(c, NULL, "writing %s would overwrite a header that no export wrote", path);
}

/* Both files are written in full before either takes its place. */
static void write_c(Session *session, Frozen *frozen) {
    Compiler *c = session->compiler;
    const char *path = session->options.output, *stem = path_stem(c, path);
    const char *header = string_format(c, "%.*s%s.h", (int)(basename(path) - path), path, stem);
    PortableNames names = {session->options.name ? session->options.name : stem, basename(header)};
    PortableFiles files = export_as_c(c, frozen, names, getenv("POLC_VERIFY_PLANS") != NULL);
    refuse_other_header(c, header, files.header);
    stage_text(session, path, files.source);
    stage_text(session, header, files.header);
    polc_status status;
    FOR_EACH (file, session->files)
        if (!atomic_file_commit(*file, false, &status))
            require(session, &status);
}

void command_export(Session *session) {
    check_output(session);
    Program *program = open_program(session);
    session->options.no_trace = true;
    eager_open_program(session, program);
    Entry *entry = program->entries.items[session_entry(session, session->artifact.info)];
    session_create_model(session);
    session_load_state(session);
    Frozen frozen = freeze(session->compiler, entry, read_state(session));
    if (!session->options.load && frozen.program->states.count)
        fputs("polc: note: without --load, the initial state is exported\n", stderr);
    if (session->options.json)
        puts(frozen_json(session->compiler, &frozen));
    else
        write_c(session, &frozen);
}
