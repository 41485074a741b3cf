/* polc MODEL.ir -o MODEL.so */
#include "driver/compile.h"

#include "cli/commands.h"
#include "codegen/artifact/describe.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

const char *back_end_names(void) {
    return available_targets() & ON_CUDA ? "cpu, cuda" : "cpu";
}

CompileOptions compile_options(Compiler *c, const Options *options) {
    /* For no --matmul, and then for highest, high and medium. */
    static const CudaPrecision precisions[] = {CUDA_FLOAT32, CUDA_FLOAT32, CUDA_TF32, CUDA_BF16};
    const char *named_after = options->output ? options->output : options->model;
    return (CompileOptions){
        .path = options->model,
        .frontend = frontend_options(options),
        .name = options->name ? options->name : path_stem(c, named_after),
        .targets = (Devices)options->target,
        .cpu = options->cpu,
        .cuda = {.archs = options->arch, .precision = precisions[options->matmul]},
        .population = (int)options->population,
        .schedule = options->schedule,
        .verify_plans = getenv("POLC_VERIFY_PLANS") != NULL,
    };
}

const char *compile_in_memory(Session *session) {
    Compiler *c = session->compiler;
    const Options *given = &session->options;
    CompileOptions options = compile_options(c, given);
    if (!options.targets && given->command != EXPLAIN)
        options.targets = given->device == POLC_CUDA ? ON_CUDA : ON_CPU;
    CompiledModel model = compile_model(c, &options);
    return session_file_in_memory(session, model.bytes, model.size);
}

static void emit(Session *session, const CompileOptions *options) {
    Compiler *c = session->compiler;
    const char *wanted = session->options.emit;
    bool is_listing = strcmp(wanted, "list") == 0;
    Text stages = {c};
    for (int i = 0; compile_stage(i); i++) {
        if (strcmp(compile_stage(i), wanted) == 0) {
            fputs(compile_to_text(c, options, wanted), stdout);
            return;
        }
        text_printf(&stages, "%s%s", !i ? "" : is_listing ? "\n" : ", ", compile_stage(i));
    }
    if (is_listing) {
        puts(text_string(&stages));
        return;
    }
    session->failure_code = EXIT_BAD_USAGE;
    fail_usage(c, COMPILE, "unknown stage '%s'; the stages are %s", wanted, text_string(&stages));
}

static void print_make_path(Text *out, const char *path) {
    for (const char *at = path; *at; at++)
        text_printf(out, "%s%c", *at == '$' ? "$" : strchr(" \t#:", *at) ? "\\" : "", *at);
}

static const char *make_rule(Compiler *c, const char *output, const Sources *sources) {
    Text rule = {c};
    print_make_path(&rule, output);
    text_printf(&rule, ":");
    FOR_EACH (source, *sources) {
        text_printf(&rule, " ");
        print_make_path(&rule, (*source)->path);
    }
    text_printf(&rule, "\n");
    return text_string(&rule);
}

static const AtomicFile *stage_file(Session *session, const CompiledModel *model, const char *path,
                                    const void *bytes, size_t size) {
    refuse_overwriting(session->compiler, path, &model->sources);
    AtomicFile *file = session_create_file(session, path, bytes == model->bytes ? 0777 : 0666);
    polc_status status;
    if (!atomic_file_write(file, bytes, size, &status))
        require(session, &status);
    return file;
}

static const char *header_path(Session *session) {
    Compiler *c = session->compiler;
    const char *output = session->options.output;
    const char *path = string_format(c, "%.*s%s.h", (int)(basename(output) - output), output,
                                     path_stem(c, output));
    if (strcmp(path, output) != 0)
        return path;
    session->failure_code = EXIT_BAD_USAGE;
    fail_usage(c, COMPILE, "-o names the artifact, such as MODEL.so; the header goes beside it");
}

/* Every file is written in full before any takes its place. */
static void write_artifact(Session *session, const CompileOptions *options) {
    Compiler *c = session->compiler;
    const char *output = session->options.output, *header = header_path(session);
    CompiledModel model = compile_model(c, options);
    /* Beside /dev/null there is no place for a header. */
    if (!stage_file(session, &model, output, model.bytes, model.size)->is_stream)
        stage_file(session, &model, header, model.header, strlen(model.header));
    if (session->options.depfile) {
        const char *rule = make_rule(c, output, &model.sources);
        stage_file(session, &model, session->options.depfile, rule, strlen(rule));
    }
    polc_status status;
    FOR_EACH (file, session->files)
        if (!atomic_file_commit(*file, false, &status))
            require(session, &status);
}

void command_compile(Session *session) {
    const Options *given = &session->options;
    CompileOptions options = {0};
    if (given->model)
        options = compile_options(session->compiler, given);
    if (given->emit)
        emit(session, &options);
    if (given->model && given->output)
        write_artifact(session, &options);
}
