/* The runtime, as object code, and the header of its API: built into polc. */
#ifndef POLC_CODEGEN_ARTIFACT_EMBEDDED_H
#define POLC_CODEGEN_ARTIFACT_EMBEDDED_H

typedef struct {
    const char *name;        /* Such as "runtime/polc.h" or "runtime/runtime-x86_64.o". */
    const char *start, *end; /* A NUL follows. */
} EmbeddedFile;

/* The last one has no name. */
extern const EmbeddedFile embedded_files[];

/* Or NULL. */
const EmbeddedFile *embedded_file(const char *name);

#endif
