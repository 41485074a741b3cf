#include "frontend/syntax/source.h"

#include "base/text.h"
#include "frontend/syntax/source_limits.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Reads up to `room` bytes and one more, or returns -1 with errno set. */
static ssize_t read_file(const char *path, char *bytes, size_t room) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return -1;
    size_t size = 0;
    ssize_t got = 1;
    while (size <= room && got != 0) {
        got = read(file, bytes + size, room + 1 - size);
        if (got < 0 && errno != EINTR)
            break;
        size += got > 0 ? (size_t)got : 0;
    }
    int error = errno;
    close(file);
    errno = error;
    return got < 0 ? -1 : (ssize_t)size;
}

static Source read_source(Compiler *c, const char *path, size_t room, const Span *span) {
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && (size_t)status.st_size < room)
        room = (size_t)status.st_size;
    char *text = NEW_ARRAY(c, char, room + 2);
    ssize_t size = read_file(path, text, room);
    if (size < 0)
        fail_at(c, span, "cannot read %s: %s", path, strerror(errno));
    /* A CR alone ends a line too. Otherwise a comment would swallow what follows it. */
    for (char *at = text; (at = strchr(at, '\r')); at++)
        if (at[1] != '\n')
            *at = '\n';
    return (Source){path, text, (size_t)size};
}

static Source find_source(Compiler *c, const char *path, const Sources *given, const Span *span) {
    FOR_EACH (source, *given)
        if (strcmp((*source)->path, path) == 0)
            return **source;
    fail_at(c, span, "cannot read %s: it is not among the model's sources", path);
}

const Source *source_load(Compiler *c, const char *path, const Sources *given, size_t room,
                          const Span *span) {
    Source source =
        given->count ? find_source(c, path, given, span) : read_source(c, path, room, span);
    const Span start = {&(Source){path, ""}, 1, 1};
    if (source.size > room)
        fail_at(c, &start, "the source is too large: the limit is %d MiB, imports included",
                MAX_SOURCE_BYTES >> 20);
    if (strncmp(source.text, "\xff\xfe", 2) == 0 || strncmp(source.text, "\xfe\xff", 2) == 0)
        fail_at(c, &start, "this file is in UTF-16; save it as UTF-8");
    if (strlen(source.text) < source.size)
        fail_at(c, &start, "this is a binary file, not the source of a model");
    if (strncmp(source.text, "\xef\xbb\xbf", 3) == 0) {
        source.text += 3;
        source.size -= 3;
    }
    return COPY_ARRAY(c, &source, 1);
}

const char *path_beside(Compiler *c, const char *importer, const char *relative) {
    const char *slash = strrchr(importer, '/');
    if (!slash || *relative == '/')
        return relative;
    return string_format(c, "%.*s/%s", (int)(slash - importer), importer, relative);
}

const char *path_simplified(Compiler *c, const char *path) {
    VEC(const char *) steps = {0};
    char *rest = compiler_copy(c, path, strlen(path) + 1, 1);
    for (const char *step; (step = strsep(&rest, "/"));) {
        bool can_go_up = steps.count && strcmp(steps.items[steps.count - 1], "..") != 0;
        if (can_go_up && strcmp(step, "..") == 0)
            steps.count--;
        else if (*step && strcmp(step, ".") != 0)
            PUSH(c, steps, step);
    }
    Text simple = {c};
    text_printf(&simple, "%s", *path == '/' ? "" : ".");
    FOR_EACH (step, steps)
        text_printf(&simple, "/%s", *step);
    return text_string(&simple);
}

/* The build writes library.def, a row for each file of std/. */
#define LIBRARY_FILE(id, path)                                                                     \
    extern const char library_file_##id[];                                                         \
    __asm__(".pushsection .rodata\nlibrary_file_" #id ": .incbin \"" path "\"\n"                   \
            ".byte 0\n.popsection");
#include "library.def"
#undef LIBRARY_FILE

Sources library_sources(Compiler *c) {
    static const Source files[] = {
#define LIBRARY_FILE(id, path) {"std/" #id ".ir", library_file_##id, .is_library = true},
#include "library.def" /* NOLINT(readability-duplicate-include) */
#undef LIBRARY_FILE
    };
    Sources sources = {0};
    for (int i = 0; i < COUNT(files); i++) {
        Source *source = COPY_ARRAY(c, &files[i], 1);
        source->size = strlen(source->text);
        PUSH(c, sources, source);
    }
    return sources;
}
