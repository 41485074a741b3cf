#include "codegen/artifact/link.h"

#include "codegen/artifact/embedded.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

typedef VEC(const char *) Words;

typedef struct {
    Compiler *compiler;
    const LinkInputs *inputs;
    const char *folder; /* Temporary. The compiler runs in it, so no path reaches the artifact. */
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

/* Gives the name back. */
static const char *put_file(const Link *link, const char *name, const void *bytes, size_t size) {
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/'))
        mkdir(path_of(link, string_format(link->compiler, "%.*s", (int)(slash - name), name)),
              0700);
    const char *path = path_of(link, name);
    FILE *file = fopen(path, "wbe");
    bool is_written = file && (!size || fwrite(bytes, size, 1, file) == 1);
    if (!file || fclose(file) != 0 || !is_written)
        fail_at(link->compiler, NULL, "cannot write %s: %s", path, strerror(errno));
    return name;
}

static const char *put_embedded(const Link *link, const EmbeddedFile *file) {
    return put_file(link, file->name, file->start, (size_t)(file->end - file->start));
}

static Text get_file(const Link *link, const char *name) {
    Compiler *c = link->compiler;
    const char *path = path_of(link, name);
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

static const char *put_assembly(const Link *link) {
    Text out = {link->compiler};
    text_printf(&out, ".file \"tables\"\n.section .note.GNU-stack, \"\"\n.section .rodata\n");
    text_printf(&out, ".hidden __bss_start, _edata, _end\n"); /* gold would export them. */
    FOR_EACH (blob, link->inputs->blobs) {
        const char *symbol = blob->symbol;
        text_printf(&out, ".balign 256\n.globl %s\n.hidden %s\n%s:\n", symbol, symbol, symbol);
        if (blob->size)
            text_printf(&out, ".incbin \"%s\"", put_file(link, symbol, blob->bytes, blob->size));
        text_printf(&out, "\n.byte 0\n");
    }
    text_append(&out, link->inputs->assembly.data, link->inputs->assembly.size);
    return put_file(link, "tables.s", out.data, out.size);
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
    char here[PATH_MAX];
    if (words.items[0][0] != '/' && strchr(words.items[0], '/') && getcwd(here, sizeof here))
        words.items[0] = string_format(c, "%s/%s", here, words.items[0]);
    return words;
}

/* The compiler's own temporary files stay in its folder too. */
static char **compiler_environment(Compiler *c) {
    VEC(char *) variables = {0};
    PUSH(c, variables, "TMPDIR=.");
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "TMPDIR=", strlen("TMPDIR=")) != 0)
            PUSH(c, variables, *variable);
    PUSH(c, variables, NULL);
    return variables.items;
}

/* Gives whether it succeeded. What it printed is in the file "log". */
static bool run_compiler(const Link *link, const Words *words) {
    Compiler *c = link->compiler;
    char **variables = compiler_environment(c);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, link->folder);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "log", O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    pid_t child;
    const char *program = words->items[0];
    int error =
        posix_spawnp(&child, program, &actions, NULL, (char *const *)words->items, variables);
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        fail_at(c, NULL, "cannot run %s, which links the artifact: %s; install it, or set CC",
                program, strerror(error));
    int outcome = 0;
    while (waitpid(child, &outcome, 0) < 0 && errno == EINTR)
        continue;
    return outcome == 0;
}

static void add_inputs(const Link *link, Words *words) {
    Compiler *c = link->compiler;
    const LinkInputs *inputs = link->inputs;
    PUSH(c, *words, put_assembly(link));
    for (int i = 0; i < inputs->objects.count; i++) {
        const CpuObject *object = &inputs->objects.items[i];
        PUSH(c, *words,
             put_file(link, string_format(c, "code%d.o", i), object->bytes, object->size));
    }
    PUSH(c, *words, put_embedded(link, runtime_for(c, inputs->architecture)));
}

static void link_in_folder(Compiler *c, void *context) {
    Link *link = context;
    Words words = compiler_words(c, link->inputs->architecture);
    add_inputs(link, &words);
    /* gold takes little more than half the time of the default linker, but may be missing. */
    const char *options[] = {"-shared",
                             "-fPIC",
                             "-pipe",
                             "-w",
                             "-Wl,--gc-sections,--as-needed,-z,noexecstack,-z,relro,-z,now",
                             "-lm",
                             "-o",
                             "model.so",
                             "-fuse-ld=gold",
                             NULL};
    for (int i = 0; i < COUNT(options); i++)
        PUSH(c, words, options[i]);
    if (!run_compiler(link, &words)) {
        words.items[words.count - 2] = NULL;
        if (!run_compiler(link, &words))
            fail_at(c, NULL, "%s could not link the artifact\n%s", words.items[0],
                    get_file(link, "log").data);
    }
    link->artifact = get_file(link, "model.so");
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
