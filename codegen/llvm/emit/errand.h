/* Memory that is needed later. Each register tile of a matmul fetches a part, a line or two at each
 * turn of its loop, so that the wait passes while it multiplies. All at once, they would take the
 * room that the core has for misses, and the tile's own loads would wait for them. */
#ifndef POLC_CODEGEN_LLVM_EMIT_ERRAND_H
#define POLC_CODEGEN_LLVM_EMIT_ERRAND_H

#include "codegen/llvm/emit/emit.h"
#include "codegen/llvm/schedule/staging.h"

typedef struct {
    Value start;
    Area area;
    int64_t rows, lines; /* A part is some whole rows, or some lines of one. */
    Value next_part;     /* A variable, or NULL if there is one part. */
} Errand;

typedef VEC(Errand) Errands;

/* The register tiles that share an errand. */
typedef struct {
    int64_t tiles;
    int64_t lines; /* The most that each has time for. */
    int64_t after; /* So many others come first. */
} Runners;

void add_errand(Emitter *e, Errands *errands, Value start, Area area, Runners runners);

/* Fetches the next part of each, all at once. */
void run_errands(Emitter *e, const Errands *errands);

typedef struct {
    Value addresses; /* An array of them. */
    int count;
} Fetches;

/* The lines of the next part of each, up to `most`. */
Fetches list_fetches(Emitter *e, const Errands *errands, int64_t most);

#endif
