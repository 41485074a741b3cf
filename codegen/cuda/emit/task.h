/* The code of a block for one task: its kernels, and the barriers, loops and branches among them.
 */
#ifndef POLC_CODEGEN_CUDA_EMIT_TASK_H
#define POLC_CODEGEN_CUDA_EMIT_TASK_H

#include "codegen/cuda/emit/emit.h"

/* The device functions of a launch that is too long to be inlined. Equal kernels share one. */
typedef struct {
    const char *prefix; /* Of their names. */
    Text definitions;
    VEC(Pattern) patterns;
} Routines;

/* Where a task's code stands. */
typedef struct {
    const Uses *in_launch;
    const char *step_types[MAX_LOOP_DEPTH]; /* Of each tN in scope. */
    Routines *routines;                     /* NULL if kernels are inlined. */
} Surroundings;

/* With routines, a call also needs the offset by name, as at_bN. */
void declare_buffer(Emitter *e, const Surroundings *around, const Buffer *buffer,
                    const char *offset);
void emit_tiling(Emitter *e, const Surroundings *around, const Tiling *tiling);
void emit_whole_task(Emitter *e, const Surroundings *around, const Task *task);

#endif
