/* A program as the C API shows it. */
#ifndef POLC_CODEGEN_ARTIFACT_DESCRIBE_H
#define POLC_CODEGEN_ARTIFACT_DESCRIBE_H

#include "ir/graph.h"
#include "runtime/polc.h"

/* Its entries, its state and their signature. The rest is left for the caller. */
polc_info *describe_program(Compiler *c, const Program *program, const char *name);
/* The file's name without its folder or its extension. */
const char *path_stem(Compiler *c, const char *path);

#endif
