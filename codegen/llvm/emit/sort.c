/* A sort is a call into the runtime for each row. */
#include "codegen/llvm/emit/nest.h"

enum { POSITIONS, KEYS }; /* The ranges of a row. */

/* The arguments are those of a CpuSort. */
static void emit_row(Emitter *e, const Nest *row) {
    const Stream *keys = &row->streams[0], *positions = &row->streams[1];
    Value arguments[] = {keys->base,
                         integer(e, keys->strides[KEYS]),
                         row->ranges[KEYS].extent,
                         integer(e, row->kernel->reverse),
                         positions->base,
                         row->ranges[POSITIONS].extent,
                         row->workspace};
    LLVMTypeRef types[COUNT(arguments)];
    for (int i = 0; i < COUNT(arguments); i++)
        types[i] = LLVMTypeOf(arguments[i]);
    Dtype dtype = row->kernel->accesses.items[0].buffer->dtype;
    const char *name = is_float(dtype) ? "polc_sort_f32" : "polc_sort_i64";
    call(e, function_declare(e, name, e->nothing, types, COUNT(types)), arguments,
         COUNT(arguments));
}

void emit_sort(Emitter *e, const Nest *nest) {
    emit_outer_loops(e, nest, nest->range_count - 2, emit_row);
}
