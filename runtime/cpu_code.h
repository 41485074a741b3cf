/* What the CPU back end's code and the runtime agree on. */
#ifndef POLC_RUNTIME_CPU_CODE_H
#define POLC_RUNTIME_CPU_CODE_H

#include <stdint.h>

enum { CPU_LOOP_DEPTH = 6 };

/* The memory of one call. Inputs and outputs need only their element's alignment. */
typedef struct {
    const void *const *inputs;
    void *const *outputs;
    void *state;
    const void *constants;
    int64_t *call_words;
    void *scratch;
    void *cache;
    int64_t loop_steps[CPU_LOOP_DEPTH]; /* The step of each loop of stages, by depth. */
} CpuFrame;

/* Runs the tiles [first, end) of a task. `local` is the calling thread's own memory. Tiles, and the
 * tasks of one stage, may run in any order on any threads: the bits are the same. The caller has
 * denormals flushed to zero and rounding to nearest. It needs under 256 KiB of stack. */
typedef void CpuTaskFunction(const CpuFrame *frame, void *local, int64_t first, int64_t end);

#endif
