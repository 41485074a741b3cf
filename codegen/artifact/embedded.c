#include "codegen/artifact/embedded.h"

#include <string.h>

/* The build writes embedded.def, a row for each file. */
#define EMBED(id, name, path)                                                                      \
    extern const char embedded_##id[], embedded_end_##id[];                                        \
    __asm__(".pushsection .rodata\n"                                                               \
            "embedded_" #id ": .incbin \"" path "\"\n"                                             \
            "embedded_end_" #id ": .byte 0\n"                                                      \
            ".popsection");
#include "embedded.def"
#undef EMBED

const EmbeddedFile embedded_files[] = {
#define EMBED(id, name, path) {name, embedded_##id, embedded_end_##id},
#include "embedded.def" /* NOLINT(readability-duplicate-include) */
#undef EMBED
    {NULL},
};

const EmbeddedFile *embedded_file(const char *name) {
    for (const EmbeddedFile *file = embedded_files; file->name; file++)
        if (strcmp(file->name, name) == 0)
            return file;
    return NULL;
}
