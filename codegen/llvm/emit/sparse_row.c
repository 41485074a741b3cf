#include "codegen/llvm/emit/sparse_row.h"

#include "base/numbers.h"
#include "codegen/llvm/emit/memory.h"

#include <inttypes.h>

typedef struct {
    const RowShape *shape;
    int lanes, vectors;
    Value parameters[ROW_ARGUMENT_COUNT];
    Value *sums; /* A variable for each vector. */
} RowCode;

static Lanes vector_at(Emitter *e, Value address, int vector) {
    int lanes = e->machine->isa->lanes;
    return (Lanes){F32, advance(e, e->f32, address, integer(e, (int64_t)vector * lanes)), lanes, 1};
}

static void start_sums(Emitter *e, RowCode *code) {
    LLVMTypeRef type = lanes_of(e->f32, code->lanes);
    code->sums = NEW_ARRAY(e->compiler, Value, code->vectors);
    for (int vector = 0; vector < code->vectors; vector++) {
        code->sums[vector] = variable_new(e, type);
        variable_set(e, code->sums[vector], LLVMConstNull(type));
    }
    Branch branch = if_begin(e, code->parameters[ROW_RESUMES]);
    for (int vector = 0; vector < code->vectors; vector++) {
        Lanes from = vector_at(e, code->parameters[ROW_SUMS], vector);
        variable_set(e, code->sums[vector], load_lanes(e, &from));
    }
    if_end(e, &branch);
}

/* A sum that underflows may be -0, and only stays so if the zeros after it are left out. Adding one
 * keeps the bits from depending on which rows leave them out. */
static void store_sums(Emitter *e, const RowCode *code) {
    for (int vector = 0; vector < code->vectors; vector++) {
        Lanes to = vector_at(e, code->parameters[ROW_SUMS], vector);
        Value sum = variable_get(e, code->sums[vector]);
        store_lanes(e, &to, add(e, sum, real_like(e, sum, 0)));
    }
}

static void add_term(Emitter *e, const RowCode *code, Value k) {
    const RowShape *shape = code->shape;
    const Value *given = code->parameters;
    Value left = advance(e, e->f32, given[ROW_LEFT], k);
    Value factor = splat(e, load_scalar(e, F32, left), code->lanes);
    /* An Intel core splits a multiply-add whose address has an index. */
    Value right =
        pinned(e, advance(e, e->f32, given[ROW_RIGHT], scaled(e, k, shape->right_k_stride)));
    Value kept = advance(e, e->f32, given[ROW_KEPT], scaled(e, k, shape->kept_k_stride));
    for (int vector = 0; vector < code->vectors; vector++) {
        Lanes from = vector_at(e, right, vector), to = vector_at(e, kept, vector);
        int remaining = shape->columns - vector * code->lanes;
        if (remaining < code->lanes)
            from.mask = first_lanes(e, integer(e, remaining), code->lanes);
        Value weights = load_lanes(e, &from), sum = code->sums[vector];
        if (shape->kept_k_stride)
            store_lanes(e, &to, weights);
        variable_set(e, sum, multiply_add(e, factor, weights, variable_get(e, sum)));
    }
}

static void add_chosen_terms(Emitter *e, const RowCode *code) {
    Value terms = code->parameters[ROW_TERMS], rest = variable_new(e, e->i64);
    variable_set(e, rest, terms);
    Branch has_terms = if_begin(e, LLVMBuildIsNotNull(e->builder, terms, ""));
    LLVMBasicBlockRef again = do_begin(e);
    terms = variable_get(e, rest);
    Value k = intrinsic(e, "llvm.cttz", (Value[]){terms, LLVMConstAllOnes(e->i1)}, 2);
    terms = LLVMBuildAnd(e->builder, terms, add(e, terms, integer(e, -1)), "");
    variable_set(e, rest, terms);
    add_term(e, code, k);
    do_while(e, again, LLVMBuildIsNotNull(e->builder, terms, ""));
    if_end(e, &has_terms);
}

static Value any_is_not_finite(Emitter *e, const RowCode *code) {
    Value zero = LLVMConstNull(lanes_of(e->f32, code->lanes)), marks = zero;
    for (int vector = 0; vector < code->vectors; vector++)
        marks = multiply_add(e, variable_get(e, code->sums[vector]), zero, marks);
    return any_lane(e, LLVMBuildNot(e->builder, equal(e, marks, marks), ""));
}

static Value define_row(Emitter *e, const RowShape *shape, Value function) {
    int lanes = e->machine->isa->lanes;
    RowCode code = {shape, lanes, (int)ceil_div(shape->columns, lanes)};
    LLVMGetParams(function, code.parameters);
    start_sums(e, &code);
    if (shape->is_whole) {
        Loop loop = repeat_begin(e, integer(e, 0), code.parameters[ROW_TERMS], 1);
        add_term(e, &code, loop.index);
        loop_end(e, &loop);
    } else {
        add_chosen_terms(e, &code);
    }
    store_sums(e, &code);
    return shape->is_whole ? any_is_not_finite(e, &code) : NULL;
}

Value emit_sparse_row(Emitter *e, const RowShape *shape, Value *arguments) {
    const char *name =
        string_format(e->compiler, "polc_row_%d_%" PRId64 "_%" PRId64 "_%d", shape->columns,
                      shape->right_k_stride, shape->kept_k_stride, shape->is_whole);
    LLVMTypeRef types[ROW_ARGUMENT_COUNT];
    for (int i = 0; i < ROW_ARGUMENT_COUNT; i++)
        types[i] = LLVMTypeOf(arguments[i]);
    Function function =
        function_begin(e, name, shape->is_whole ? e->i1 : e->nothing, types, ROW_ARGUMENT_COUNT);
    if (function.is_new)
        function_end(e, &function, define_row(e, shape, function.value));
    return call(e, function.value, arguments, ROW_ARGUMENT_COUNT);
}

Value all_terms(Emitter *e, Value depth) {
    return LLVMBuildLShr(e->builder, integer(e, -1), subtract(e, integer(e, SPARSE_DEPTH), depth),
                         "");
}

static Value find_terms(Emitter *e, Value left, const Range *depth) {
    int lanes = e->machine->isa->lanes;
    LLVMTypeRef flags = LLVMIntTypeInContext(e->context, (unsigned)lanes);
    Value zeros = integer(e, 0);
    for (int first = 0; first < depth->size; first += lanes) {
        Lanes from = vector_at(e, left, first / lanes);
        if (first + lanes > depth->last)
            from.mask = first_lanes(e, subtract(e, depth->extent, integer(e, first)), lanes);
        Value values = load_lanes(e, &from);
        Value bits =
            LLVMBuildBitCast(e->builder, equal(e, values, real_like(e, values, 0)), flags, "");
        bits = LLVMBuildShl(e->builder, LLVMBuildZExt(e->builder, bits, e->i64, ""),
                            integer(e, first), "");
        zeros = LLVMBuildOr(e->builder, zeros, bits, "");
    }
    return LLVMBuildAnd(e->builder, LLVMBuildNot(e->builder, zeros, ""),
                        all_terms(e, depth->extent), "");
}

Value nonzero_terms(Emitter *e, Value left, const Range *depth) {
    const char *name =
        string_format(e->compiler, "polc_terms_%" PRId64 "_%" PRId64, depth->size, depth->last);
    Function function = function_begin(e, name, e->i64, (LLVMTypeRef[]){e->pointer, e->i64}, 2);
    if (function.is_new) {
        Range inside = *depth;
        if (depth->last != depth->size)
            inside.extent = LLVMGetParam(function.value, 1);
        function_end(e, &function, find_terms(e, LLVMGetParam(function.value, 0), &inside));
    }
    return call(e, function.value, (Value[]){left, depth->extent}, 2);
}
