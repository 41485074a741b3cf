/* One entry with the values of its state: a pure function, ready to leave polc. */
#ifndef POLC_IR_FROZEN_H
#define POLC_IR_FROZEN_H

#include "base/text.h"
#include "ir/graph.h"

typedef struct {
    /* It has that one entry, and only the state that it reads. Its tables have become state too. */
    Program *program;
    Entry *entry;
    VEC(const Scalar *) values; /* The elements of each state. */
} Frozen;

/* The name under which an output leaves: its own, unless an input has that. */
const char *frozen_output_name(Compiler *c, const Entry *entry, int index);
/* As JSON, with each state's elements in hexadecimal, and its bytes in little-endian order. */
const char *frozen_json(Compiler *c, const Frozen *frozen);

#endif
