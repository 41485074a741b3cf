#include "codegen/artifact/link.h"

#include "codegen/artifact/embedded.h"
#include "codegen/artifact/lld.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* lld takes its inputs, and leaves its output, as files. Their paths do not reach the artifact. */
typedef struct {
    Compiler *compiler;
    const LinkInputs *inputs;
    const char *folder;
    VEC(const char *) arguments;
    Text artifact;
} Link;

/* The two libraries hold only their symbols, from which an artifact learns the versions to ask for.
 */
static const char *const runtime_files[] = {"runtime.o", "libm.so", "libc.so"};

static const EmbeddedFile *runtime_file(Compiler *c, const char *architecture, const char *name) {
    return embedded_file(string_format(c, "%s-%s", architecture, name));
}

void link_require_runtime(Compiler *c, const char *architecture) {
    if (!runtime_file(c, architecture, runtime_files[0]))
        fail_at(c, NULL,
                "this polc has no runtime for %s; install %s-linux-gnu-gcc and rebuild polc",
                architecture, architecture);
}

static void add_file(Link *link, const void *bytes, size_t size) {
    Compiler *c = link->compiler;
    const char *path = string_format(c, "%s/input%d", link->folder, link->arguments.count);
    FILE *file = fopen(path, "wbe");
    bool is_written = file && fwrite(bytes, size, 1, file) == 1;
    if (!file || fclose(file) != 0 || !is_written)
        fail_at(c, NULL, "cannot write %s: %s", path, strerror(errno));
    PUSH(c, link->arguments, path);
}

static void add_inputs(Link *link) {
    Compiler *c = link->compiler;
    const LinkInputs *inputs = link->inputs;
    CpuObject tables = assemble(c, inputs->architecture, &inputs->assembly, &inputs->blobs);
    add_file(link, tables.bytes, tables.size);
    FOR_EACH (object, inputs->objects)
        add_file(link, object->bytes, object->size);
    for (int i = 0; i < COUNT(runtime_files); i++) {
        const EmbeddedFile *file = runtime_file(c, inputs->architecture, runtime_files[i]);
        add_file(link, file->start, (size_t)(file->end - file->start));
    }
}

static Text read_file(Compiler *c, const char *path) {
    struct stat facts;
    size_t size = stat(path, &facts) == 0 ? (size_t)facts.st_size : 0;
    char *bytes = compiler_alloc(c, size + 1, 1);
    FILE *file = fopen(path, "rbe");
    bool is_read = file && fread(bytes, 1, size, file) == size;
    if (file)
        fclose(file);
    if (!is_read)
        fail_at(c, NULL, "cannot read %s: %s", path, strerror(errno));
    return (Text){c, bytes, size, size + 1};
}

static void link_in_folder(Compiler *c, void *context) {
    Link *link = context;
    const char *output = string_format(c, "%s/model.so", link->folder);
    /* Through a mapping, a full disk would be a signal and not an error. */
    const char *options[] = {
        "ld.lld",     "-shared", "--gc-sections", "--as-needed",           "--eh-frame-hdr",
        "--build-id", "-znow",   "--threads=1",   "--no-mmap-output-file", "-o",
        output};
    for (int i = 0; i < COUNT(options); i++)
        PUSH(c, link->arguments, options[i]);
    add_inputs(link);
    char message[2000];
    if (!run_lld(link->arguments.items, link->arguments.count, message, sizeof message))
        fail_at(c, NULL, "cannot link the artifact\n%s", message);
    link->artifact = read_file(c, output);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

Text link_artifact(Compiler *c, const LinkInputs *inputs) {
    const char *parent = getenv("TMPDIR");
    /* In its output's path, lld would take a % for a place to put a random digit. */
    bool is_usable = parent && parent[0] == '/' && !strchr(parent, '%');
    char *folder = (char *)string_format(c, "%s/polc-XXXXXX", is_usable ? parent : "/tmp");
    if (!mkdtemp(folder))
        fail_at(c, NULL, "cannot create %s: %s", folder, strerror(errno));
    Link link = {c, inputs, folder};
    bool is_linked = compiler_try(c, link_in_folder, &link);
    nftw(folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
    if (!is_linked)
        fail_with(c, c->error);
    return link.artifact;
}
