/* A CPU, as the numbers that shape its code. */
#ifndef POLC_CODEGEN_LLVM_SCHEDULE_MACHINE_H
#define POLC_CODEGEN_LLVM_SCHEDULE_MACHINE_H

#include "codegen/llvm/cpu.h"

enum { CACHE_LINE = 64, LINE_FLOATS = CACHE_LINE / sizeof(float) };

enum {
    MOST_TILE_VECTORS = 4,
    SHORT_TILE_ROWS =
        4, /* The fewest with which a wide register tile keeps the multipliers busy. */
};

typedef struct {
    const char *architecture, *triple;
    const char *base_cpu, *llvm_features; /* Together they allow nothing but `required`. */
    const char *required;
    int lanes;                          /* Floats in a vector register. */
    int tile_vectors;                   /* The most that a matmul's register tile spans. */
    int heights[MOST_TILE_VECTORS + 1]; /* Its most rows, by its vectors. */
    int tile_rows;                      /* Any multiple of so many rows makes good ones. */
    int block_depth;                    /* A panel of this depth stays in L1. */
    int sparse_vectors;                 /* If positive, the most of one row that skips its zeros. */
    bool has_fma;
    bool has_masks;     /* A masked load or store costs what a plain one does. */
    bool has_scaling;   /* One instruction multiplies by a power of two. */
    bool outruns_cache; /* Its multipliers need more than the hardware fetches unasked. */
} InstructionSet;

struct CpuMachine {
    const InstructionSet *isa;
    const char *tune_cpu;
    Target target;
};

Target describe_cpu(const InstructionSet *isa);

#endif
