/* The CUDA C of a program, as __global__ functions. Launches that differ only in offsets and
 * keys are copies of one function, and are told which copy they are. */
#ifndef POLC_CODEGEN_CUDA_EMIT_SOURCE_H
#define POLC_CODEGEN_CUDA_EMIT_SOURCE_H

#include "codegen/cuda/emit/emit.h"

/* Code that runs once for each of several rows of values, with a column for each Variable. */
typedef struct {
    const Part *part; /* The first of them; NULL for a launch's guards and prologue. */
    int part_count;   /* In one launch. */
    Pattern pattern;
    int column_count;
    VEC(int64_t) values;
} Section;

typedef struct {
    const LaunchList *list; /* Of the first copy. */
    VEC(Launch *) copies;
    VEC(Section) sections;
    bool is_long; /* Its kernels are called, and not inlined. */
} CudaFunction;

typedef VEC(CudaFunction) CudaFunctions;

/* Also gives each launch its function's name, and its place among the copies. */
CudaFunctions cuda_functions(Compiler *c, const CudaProgram *program);
/* What a module starts with. The first also gets the runtime's own kernel. */
void print_prelude(Text *out, bool is_first);
void print_function(Text *out, const CudaFunction *function);

/* The section for one part of a launch, or for what precedes the parts. */
Section describe_section(Compiler *c, const LaunchList *list, const Launch *launch,
                         const Uses *in_launch, const Part *part);
/* What is used while the launch is under way, by itself or by the one that it overlaps. */
/* An expression in `row` for each column. Any tables that they need go to `tables`. */
const char **spell_columns(Text *tables, const char *prefix, const Section *section,
                           const char *row);
Uses launch_uses(Compiler *c, const Launch *launch);

#endif
