/* The op table, as an enum and as data. */
#ifndef POLC_IR_OP_H
#define POLC_IR_OP_H

#include <stdbool.h>

typedef enum {
#define OP(id, ...) OP_##id,
#include "ir/ops.def"
#undef OP
} Op;

/* As the way that a scatter combines a new value with the old one: not at all. */
#define REPLACE ((Op)0)

typedef enum {
    ELEMENTWISE = 1 << 0,
    ON_FLOAT = 1 << 1, /* The ON_ traits give the operand types of an element-wise op. */
    ON_INT = 1 << 2,
    ON_BOOL = 1 << 3,
    ON_BYTE = 1 << 4,
    ON_ANY = ON_FLOAT | ON_INT | ON_BOOL | ON_BYTE,
    COMPARES = 1 << 5, /* Gives bool. */
    COMMUTES = 1 << 6,
    COSTLY = 1 << 7, /* Takes tens of instructions. */
    VIEW = 1 << 8,
    EFFECT = 1 << 9, /* Kept, and kept in order, whether or not anything uses it. */
    TUPLE = 1 << 10,
    INDEXES = 1 << 11, /* Its second operand holds indices into its first. */
} Trait;

const char *op_name(Op op);
int op_input_count(Op op);
bool op_is(Op op, Trait trait);

#endif
