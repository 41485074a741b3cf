/* When each buffer is in use, and offsets that keep those in use together apart. */
#ifndef POLC_PASSES_PLAN_LIFETIMES_H
#define POLC_PASSES_PLAN_LIFETIMES_H

#include "ir/plan/plan.h"

typedef struct {
    Buffer *buffer;
    int first, last;
    int64_t bytes;
} Lifetime;

/* Uses are noted in the order of time. */
typedef struct {
    Compiler *compiler;
    VEC(Lifetime) items; /* By `first`. */
    int *positions;      /* By buffer id: 1 + its position among the items. */
    int now;
} Lifetimes;

void note_use(Lifetimes *lifetimes, Buffer *buffer);
/* A KernelVisitor for the start of a loop: what it fills step by step is in use from then on. */
void note_stacked(Kernel *kernel, int64_t repeats, void *lifetimes);
/* What a loop that began at `start` took from before it must outlast the loop. */
void note_loop_end(Lifetimes *lifetimes, int start);
/* Forgets all uses, but keeps the memory. */
void lifetimes_clear(Lifetimes *lifetimes);

/* Sets the offset of each buffer whose `bytes` is not 0, and returns the size of the space. */
int64_t assign_offsets(const Lifetimes *lifetimes, int64_t alignment);

#endif
