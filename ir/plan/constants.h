/* A program's tables as bytes. They follow from the graph alone, so all plans share them. */
#ifndef POLC_IR_PLAN_CONSTANTS_H
#define POLC_IR_PLAN_CONSTANTS_H

#include "ir/node_map.h"

typedef struct {
    VEC(unsigned char) bytes;
    NodeMap offsets; /* From each table to its int64_t offset. */
} Constants;

/* Equal tables are stored once. */
const Constants *gather_constants(Compiler *c, const Program *program);
int64_t constant_offset(const Constants *constants, const Node *table);

#endif
