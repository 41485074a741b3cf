/* Files that are built into polc: what an artifact is linked from, and the header of its API. */
#ifndef POLC_CODEGEN_ARTIFACT_EMBEDDED_H
#define POLC_CODEGEN_ARTIFACT_EMBEDDED_H

/* Defines the arrays NAME_start and NAME_end, around a file's bytes. A NUL follows them. */
#define INCLUDE_BYTES(name, path)                                                                  \
    extern const char name##_start[], name##_end[];                                                \
    __asm__(".pushsection .rodata\n" #name "_start: .incbin \"" path "\"\n" #name                  \
            "_end: .byte 0\n"                                                                      \
            ".popsection")

typedef struct {
    const char *name; /* Such as "polc.h" or "x86_64-runtime.o". */
    const char *start, *end;
} EmbeddedFile;

/* Or NULL. */
const EmbeddedFile *embedded_file(const char *name);

#endif
