/* A vocabulary for the maps that lowering spells out itself. A value is a position in the body. */
#ifndef POLC_PASSES_PLAN_FORMULA_H
#define POLC_PASSES_PLAN_FORMULA_H

#include "ir/plan/geometry.h"
#include "passes/plan/lower.h"

typedef struct {
    Lowering *lowering;
    Kernel *kernel;
} Formula;

static inline int last_dim(const Tensor *tensor) {
    return tensor->type.shape.rank - 1;
}

/* Of the last dim. */
static inline int64_t length_of(const Tensor *tensor) {
    return tensor->type.shape.dims[last_dim(tensor)].size;
}

static inline Formula formula_over(Lowering *l, const Tensor *tensor) {
    return (Formula){l, kernel_over(l, &tensor->type.shape)};
}

static inline int load(Formula f, const Tensor *tensor) {
    return add_load(f.lowering, f.kernel, tensor);
}

/* The element `at` along the last dim, which must be within it. */
static inline int load_at(Formula f, const Tensor *tensor, int at) {
    Access access = indirect_access(tensor, last_dim(tensor));
    Instr instr = instr_of(INSTR_LOAD, tensor->type.dtype, NO_VALUE);
    instr.at = at;
    instr.is_in_range = true;
    return kernel_append(f.lowering->compiler, f.kernel, instr, &access);
}

static inline int constant(Formula f, Dtype dtype, Scalar value) {
    return load(f, &(Tensor){TENSOR_CONST, {dtype}, .value = value});
}

static inline int number(Formula f, int64_t value) {
    return constant(f, I64, (Scalar){.i = value});
}

static inline int always(Formula f) {
    return constant(f, BOOL, (Scalar){.i = true});
}

/* The point's index along the kernel's last axis. */
static inline int own_place(Formula f) {
    Tensor places = {TENSOR_INDEX, {I64}};
    places.access.strides[f.kernel->axis_count - 1] = 1;
    return load(f, &places);
}

static inline int op(Formula f, Op code, int x, int y) {
    return add_binary(f.lowering, f.kernel, code, x, y);
}

static inline int op_number(Formula f, Op code, int x, int64_t y) {
    return op(f, code, x, number(f, y));
}

static inline int clamped(Formula f, int x, int64_t least, int64_t most) {
    return op_number(f, OP_MIN, op_number(f, OP_MAX, x, least), most);
}

static inline int unary(Formula f, Op code, Dtype result, int x) {
    Instr instr = instr_of(INSTR_COMPUTE, result, x);
    instr.op = code;
    return kernel_append(f.lowering->compiler, f.kernel, instr, NULL);
}

static inline int choose(Formula f, int condition, int if_true, int if_false) {
    Instr instr = instr_of(INSTR_COMPUTE, f.kernel->body.items[if_true].dtype, condition);
    instr.op = OP_WHERE;
    instr.args[1] = if_true;
    instr.args[2] = if_false;
    return kernel_append(f.lowering->compiler, f.kernel, instr, NULL);
}

/* Appends a write at its index along the last dim. Only the points where `takes_part` holds make
 * it, and no two of those may have one place. */
static inline void write_alone(Formula f, Instr write, const Tensor *to, int takes_part) {
    Access access = indirect_access(to, last_dim(to));
    write.args[1] = takes_part;
    kernel_append(f.lowering->compiler, f.kernel, write, &access);
}

/* Ends the map, which stores the value at each point of a new tensor. */
static inline Tensor finish_formula(Formula f, int value, Layout layout) {
    Type type = {f.kernel->body.items[value].dtype, {f.kernel->axis_count}};
    for (int axis = 0; axis < type.shape.rank; axis++)
        type.shape.dims[axis] = f.kernel->axes[axis].extent;
    Tensor result = tensor_new(f.lowering->planner, type, layout);
    add_store(f.lowering, f.kernel, &result, value);
    finish_map(f.lowering, f.kernel, layout);
    return result;
}

#endif
