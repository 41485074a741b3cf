/* Turns generated tables, object code and the runtime into one file, with no other program. */
#ifndef POLC_CODEGEN_ARTIFACT_LINK_H
#define POLC_CODEGEN_ARTIFACT_LINK_H

#include "codegen/llvm/assemble.h"

typedef struct {
    const char *architecture;
    Text assembly;
    Blobs blobs;
    VEC(CpuObject) objects;
} LinkInputs;

/* Fails unless this polc holds a runtime for the architecture. */
void link_require_runtime(Compiler *c, const char *architecture);
/* Gives the shared object. */
Text link_artifact(Compiler *c, const LinkInputs *inputs);

#endif
