#include "codegen/link.h"

#include "codegen/embedded.h"
#include "codegen/names.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

typedef VEC(const char *) Words;

typedef struct {
    Compiler *compiler;
    const LinkInputs *inputs;
    const char *folder; /* Temporary. */
    Text artifact;
} Link;

static const EmbeddedFile *runtime_for(Compiler *c, const char *architecture) {
    return embedded_file(string_format(c, "runtime/runtime-%s.o", architecture));
}

void link_require_runtime(Compiler *c, const char *architecture) {
    if (!runtime_for(c, architecture))
        fail_at(c, NULL,
                "this polc has no runtime for %s; install %s-linux-gnu-gcc and rebuild polc",
                architecture, architecture);
}

static const char *path_of(const Link *link, const char *name) {
    return string_format(link->compiler, "%s/%s", link->folder, name);
}

static const char *put_file(const Link *link, const char *name, const void *bytes, size_t size) {
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/'))
        mkdir(path_of(link, string_format(link->compiler, "%.*s", (int)(slash - name), name)),
              0700);
    const char *path = path_of(link, name);
    FILE *file = fopen(path, "wbe");
    bool is_written = file && (!size || fwrite(bytes, size, 1, file) == 1);
    if (!file || fclose(file) != 0 || !is_written)
        fail_at(link->compiler, NULL, "cannot write %s: %s", path, strerror(errno));
    return path;
}

static const char *put_embedded(const Link *link, const EmbeddedFile *file) {
    return put_file(link, file->name, file->start, (size_t)(file->end - file->start));
}

static Text get_file(Compiler *c, const char *path) {
    struct stat facts;
    if (stat(path, &facts) != 0)
        fail_at(c, NULL, "the C compiler did not write %s", path);
    size_t size = (size_t)facts.st_size;
    char *bytes = compiler_alloc(c, size + 1, 1);
    FILE *file = fopen(path, "rbe");
    bool is_read = file && fread(bytes, 1, size, file) == size;
    if (file)
        fclose(file);
    if (!is_read)
        fail_at(c, NULL, "cannot read %s: %s", path, strerror(errno));
    return (Text){c, bytes, size, size + 1};
}

/* The assembler copies in a file far faster than the compiler parses an array. */
static void include_blob(const Link *link, Text *source, const Blob *blob) {
    Text assembly = {link->compiler};
    text_printf(&assembly, ".pushsection .rodata\n.balign 256\n%s: .incbin ", blob->symbol);
    print_c_string(&assembly, put_file(link, blob->symbol, blob->bytes, blob->size));
    text_printf(&assembly, "\n.byte 0\n.popsection");
    text_printf(source, "__asm__(");
    print_c_string(source, text_string(&assembly));
    text_printf(source, ");\n");
}

static const char *put_tables(const Link *link) {
    for (const EmbeddedFile *file = embedded_files; file->name; file++)
        if (strcmp(strrchr(file->name, '.'), ".h") == 0)
            put_embedded(link, file);
    Text source = {link->compiler};
    FOR_EACH (blob, link->inputs->blobs)
        include_blob(link, &source, blob);
    text_append(&source, link->inputs->tables.data, link->inputs->tables.size);
    return put_file(link, "tables.c", source.data, source.size);
}

/* $CC may be several words, such as "ccache gcc". No shell ever sees them. */
static Words compiler_words(Compiler *c, const char *architecture) {
    const char *chosen = getenv("CC");
    if (strcmp(architecture, POLC_ARCHITECTURE) != 0)
        chosen = string_format(c, "%s-linux-gnu-gcc", architecture);
    Words words = {0};
    char *rest = (char *)string_format(c, "%s", chosen ? chosen : "");
    for (char *word; (word = strsep(&rest, access(chosen ? chosen : "", X_OK) ? " \t" : ""));)
        if (word[0])
            PUSH(c, words, word);
    if (!words.count)
        PUSH(c, words, "cc");
    return words;
}

static void run_compiler(const Link *link, const Words *words) {
    Compiler *c = link->compiler;
    const char *log = path_of(link, "log");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    pid_t child;
    const char *program = words->items[0];
    int error = posix_spawnp(&child, program, &actions, NULL, (char *const *)words->items, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        fail_at(c, NULL, "cannot run %s, which links the artifact: %s; install it, or set CC",
                program, strerror(error));
    int outcome = 0;
    while (waitpid(child, &outcome, 0) < 0 && errno == EINTR)
        continue;
    if (outcome != 0)
        fail_at(c, NULL, "%s could not link the artifact\n%s", program, get_file(c, log).data);
}

static void link_in_folder(Compiler *c, void *context) {
    static const char *const options[] = {
        "-shared",
        "-fPIC",
        "-pipe",
        "-w",
        "-fvisibility=hidden",
        "-Wl,--gc-sections,--as-needed,-z,noexecstack,-z,relro,-z,now",
        "-I"};
    Link *link = context;
    const LinkInputs *inputs = link->inputs;
    Words words = compiler_words(c, inputs->architecture);
    for (int i = 0; i < COUNT(options); i++)
        PUSH(c, words, options[i]);
    PUSH(c, words, link->folder);
    PUSH(c, words, put_tables(link));
    for (int i = 0; i < inputs->objects.count; i++) {
        const CpuObject *object = &inputs->objects.items[i];
        PUSH(c, words,
             put_file(link, string_format(c, "code%d.o", i), object->bytes, object->size));
    }
    PUSH(c, words, put_embedded(link, runtime_for(c, inputs->architecture)));
    const char *ending[] = {"-o", path_of(link, "model.so"), "-lm", NULL};
    for (int i = 0; i < COUNT(ending); i++)
        PUSH(c, words, ending[i]);
    run_compiler(link, &words);
    link->artifact = get_file(c, ending[1]);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

Text link_artifact(Compiler *c, const LinkInputs *inputs) {
    enum { OPEN_FOLDERS = 8 };
    const char *parent = getenv("TMPDIR");
    char *folder =
        (char *)string_format(c, "%s/polc-XXXXXX", parent && parent[0] == '/' ? parent : "/tmp");
    if (!mkdtemp(folder))
        fail_at(c, NULL, "cannot create %s: %s", folder, strerror(errno));
    Link link = {c, inputs, folder};
    bool is_linked = compiler_try(c, link_in_folder, &link);
    nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    if (!is_linked)
        fail_with(c, c->error);
    return link.artifact;
}
