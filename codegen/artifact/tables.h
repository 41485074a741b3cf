/* The constant tables through which the runtime knows a model. Every symbol that they use starts
 * with polc_, which a model's own name never does. */
#ifndef POLC_CODEGEN_ARTIFACT_TABLES_H
#define POLC_CODEGEN_ARTIFACT_TABLES_H

#include "codegen/artifact/image.h"
#include "codegen/artifact/link.h"
#include "codegen/artifact/unit.h"
#include "runtime/cpu/program.h"

/* Adds the tables, the exported functions, and the blobs and objects that they name. */
void tables_write(const Unit *unit, LinkInputs *out);

typedef struct {
    const Unit *unit;
    Image *image;
    LinkInputs *link;
    const void *constants; /* The blob that both devices share. */
} Tables;

/* Bytes too many for the image. Gives what a field can point to. */
const void *add_blob(const Tables *tables, const void *bytes, size_t size);
const CpuProgram *add_cpu_program(const Tables *tables);
const CudaCode *add_cuda_program(const Tables *tables);

#endif
