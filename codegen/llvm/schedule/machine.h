/* A CPU, as the numbers that shape its code. */
#ifndef POLC_CODEGEN_LLVM_SCHEDULE_MACHINE_H
#define POLC_CODEGEN_LLVM_SCHEDULE_MACHINE_H

#include "codegen/llvm/cpu.h"

enum { CACHE_LINE = 64, LINE_FLOATS = CACHE_LINE / sizeof(float) };

typedef struct {
    const char *architecture, *triple;
    const char *base_cpu, *llvm_features; /* Together they allow nothing but `required`. */
    const char *required;
    int lanes;                   /* Floats in a vector register. */
    int tile_rows, tile_vectors; /* The largest register tile of a matmul. */
    int tall_rows;      /* If positive, those that the registers hold with one vector less. */
    bool has_masks;     /* A masked load or store costs what a plain one does. */
    bool outruns_cache; /* Its multipliers need more than the hardware fetches unasked. */
} InstructionSet;

struct CpuMachine {
    const InstructionSet *isa;
    const char *tune_cpu;
    Target target;
};

Target describe_cpu(const InstructionSet *isa);

#endif
