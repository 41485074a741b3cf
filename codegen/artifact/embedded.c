#include "codegen/artifact/embedded.h"

#include <string.h>

/* The build writes embedded.def, a row for each file. */
#define EMBED(id, name, path) INCLUDE_BYTES(id, path);
#include "embedded.def"
#undef EMBED

static const EmbeddedFile files[] = {
#define EMBED(id, name, path) {name, id##_start, id##_end},
#include "embedded.def" /* NOLINT(readability-duplicate-include) */
#undef EMBED
};

const EmbeddedFile *embedded_file(const char *name) {
    for (size_t i = 0; i < sizeof files / sizeof *files; i++)
        if (strcmp(files[i].name, name) == 0)
            return &files[i];
    return NULL;
}
