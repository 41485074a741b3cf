#include "cli/session.h"

#include "cli/commands.h"
#include "runtime/file/safetensors.h"
#include "runtime/process.h"

#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

void session_release_memory(Session *session) {
    FOR_EACH (reference, session->references)
        reference_free(*reference);
    heap_clear(&session->heap);
}

void session_release(Session *session) {
    polc_destroy(session->model);
    polc_close(&session->artifact);
    FOR_EACH (file, session->files)
        atomic_file_close(*file);
    FOR_EACH (descriptor, session->files_in_memory)
        close(*descriptor);
    session_release_memory(session);
}

void require(Session *session, const polc_status *status) {
    if (status->code != POLC_OK)
        fail_at(session->compiler, NULL, "%s", status->message);
}

void *session_allocate(Session *session, int64_t bytes) {
    polc_status status;
    void *memory = heap_allocate(&session->heap, (size_t)bytes, &status);
    if (!memory)
        fail_at(session->compiler, NULL, "%s", status.message);
    return memory;
}

Reference *session_reference(Session *session, const Program *program, ReferenceOptions options) {
    /* The reference frees and allocates large tensors at every op. Were they returned to the
     * system, faulting their pages in again would take longer than the arithmetic. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
    options.threads =
        session->options.threads ? (int)session->options.threads : process_cpu_count();
    Reference *reference = reference_create(session->compiler, program, options);
    PUSH(session->compiler, session->references, reference);
    return reference;
}

/* Of a file that may not exist yet: that of its folder. */
static bool identify(Compiler *c, const char *path, bool by_folder, struct stat *out_facts) {
    const char *folder = string_format(c, "%.*s.", (int)(basename(path) - path), path);
    return stat(by_folder ? folder : path, out_facts) == 0;
}

void refuse_same_file(Compiler *c, const char *written, const char *other, const char *what) {
    struct stat a, b;
    if (!written || !other)
        return;
    bool is_new = !identify(c, written, false, &a);
    if (is_new ? strcmp(basename(written), basename(other)) != 0 : !S_ISREG(a.st_mode))
        return;
    if (identify(c, written, is_new, &a) && identify(c, other, is_new, &b) &&
        a.st_dev == b.st_dev && a.st_ino == b.st_ino)
        fail_at(c, NULL, "writing %s would overwrite %s", written, what);
}

void refuse_overwriting(Compiler *c, const char *path, const Sources *sources) {
    FOR_EACH (source, *sources)
        refuse_same_file(c, path, (*source)->path, "the model's source");
}

AtomicFile *session_create_file(Session *session, const char *path, mode_t mode) {
    refuse_same_file(session->compiler, path, session->options.schedule, "the schedule");
    FOR_EACH (other, session->files)
        refuse_same_file(session->compiler, path, (*other)->path, "another file of this command");
    if (is_source_path(path) && access(path, F_OK) == 0)
        fail_at(session->compiler, NULL, "writing %s would overwrite a model's source", path);
    AtomicFile *file = NEW(session->compiler, AtomicFile);
    polc_status status;
    if (!atomic_file_open(file, path, mode, &status))
        require(session, &status);
    PUSH(session->compiler, session->files, file);
    return file;
}

const char *session_file_in_memory(Session *session, const void *bytes, size_t size) {
    Compiler *c = session->compiler;
    AtomicFile file = {.descriptor = memfd_create("polc", MFD_CLOEXEC), .path = "a file in memory"};
    if (file.descriptor < 0)
        fail_at(c, NULL, "cannot create a file in memory: %s", strerror(errno));
    PUSH(c, session->files_in_memory, file.descriptor);
    polc_status status;
    if (!atomic_file_write(&file, bytes, size, &status))
        require(session, &status);
    return string_format(c, "/proc/self/fd/%d", file.descriptor);
}

void session_open_artifact(Session *session) {
    const Options *options = &session->options;
    const char *path = is_source(options) ? compile_in_memory(session) : options->model;
    polc_status status = polc_open(path, &session->artifact);
    require(session, &status);
}

void session_create_model(Session *session) {
    const Options *given = &session->options;
    polc_options options = {.seed = given->seed,
                            .device = given->device,
                            .device_id = session->gpu,
                            .collectives = session->ranks,
                            .threads = (int32_t)given->threads,
                            .flags = given->no_graph ? POLC_NO_GRAPH : 0};
    polc_destroy(session->model);
    polc_status status = polc_create(&session->artifact, &options, &session->model);
    require(session, &status);
}

void session_load_state(Session *session) {
    const Options *options = &session->options;
    if (!options->load)
        return;
    polc_status status =
        polc_load(session->model, options->load, options->partial ? POLC_PARTIAL : 0);
    require(session, &status);
}

int32_t session_entry(Session *session, const polc_info *info) {
    int32_t entry = polc_find_entry(info, session->options.entry);
    if (entry >= 0)
        return entry;
    Text names = {session->compiler};
    for (int32_t i = 0; i < info->entry_count; i++)
        text_printf(&names, "%s%s", i ? ", " : "", info->entries[i]->name);
    fail_at(session->compiler, NULL, "%s has no entry named '%s'; it has: %s",
            session->options.model, session->options.entry,
            info->entry_count ? text_string(&names) : "none");
}

Program *session_artifact_program(Session *session) {
    Compiler *c = session->compiler;
    const polc_info *info = session->artifact.info;
    Define *defines = NEW_ARRAY(c, Define, info->define_count);
    for (int32_t i = 0; i < info->define_count; i++) {
        char *value = (char *)string_format(c, "%s", info->defines[i]);
        defines[i].name = strsep(&value, "=");
        defines[i].value = value;
    }
    FrontendOptions options = {.defines = defines,
                               .define_count = info->define_count,
                               .data_parallel = info->features & POLC_DATA_PARALLEL,
                               .notes_library_calls =
                                   frontend_options(&session->options).notes_library_calls,
                               .guard = info->features & POLC_GUARD,
                               .is_silent = true};
    for (int32_t i = 0; i < info->source_count; i++) {
        /* Copied, so that the program may outlive the artifact. */
        const char *text = string_format(c, "%s", info->sources[i]->text);
        Source source = {string_format(c, "%s", info->sources[i]->path), text, strlen(text)};
        PUSH(c, options.sources, COPY_ARRAY(c, &source, 1));
    }
    Sources used = {0};
    return frontend_compile(c, info->sources[0]->path, &options, &used);
}
