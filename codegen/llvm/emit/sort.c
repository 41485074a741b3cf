/* A sort, a selection or a shuffle is a call into the runtime for each row. */
#include "codegen/llvm/emit/nest.h"

enum { POSITIONS, KEYS }; /* The ranges of a row. */

/* The arguments are those in runtime/cpu_sort.h, which differ only in the last. */
static void emit_row(Emitter *e, const Nest *row) {
    const Kernel *kernel = row->kernel;
    const Stream *keys = &row->streams[0], *positions = &row->streams[1];
    Value arguments[] = {keys->base,
                         integer(e, keys->strides[KEYS]),
                         row->ranges[KEYS].extent,
                         positions->base,
                         row->ranges[POSITIONS].extent,
                         row->workspace,
                         kernel->op == OP_SELECT ? row->streams[2].base
                                                 : integer(e, kernel->reverse)};
    int count = COUNT(arguments) - (kernel->op == OP_SHUFFLE);
    LLVMTypeRef types[COUNT(arguments)];
    for (int i = 0; i < count; i++)
        types[i] = LLVMTypeOf(arguments[i]);
    const char *name = string_format(e->compiler, "polc_%s_%s", op_name(kernel->op),
                                     dtype_name(kernel->accesses.items[0].buffer->dtype));
    call(e, function_declare(e, name, e->nothing, types, count), arguments, count);
}

void emit_sort(Emitter *e, const Nest *nest) {
    emit_outer_loops(e, nest, nest->range_count - 2, emit_row);
}
