#include "ir/op.h"

static const struct {
    const char *name;
    int input_count;
    int traits;
} ops[] = {
#define OP(id, name, inputs, traits) {name, inputs, traits},
#include "ir/ops.def"
#undef OP
};

const char *op_name(Op op) {
    return ops[op].name;
}

int op_input_count(Op op) {
    return ops[op].input_count;
}

bool op_is(Op op, Trait trait) {
    return (ops[op].traits & (int)trait) != 0;
}
