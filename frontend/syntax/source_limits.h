/* What a source may cost. docs/language.md lists the same figures. */
#ifndef POLC_FRONTEND_SYNTAX_SOURCE_LIMITS_H
#define POLC_FRONTEND_SYNTAX_SOURCE_LIMITS_H

enum {
    MAX_SOURCE_BYTES = 8 << 20, /* Of a model with all its imports. */
    MAX_NAME_LENGTH = 200,
    MAX_STRING_LENGTH = 4096, /* The full name of a state is a string too. */
    MAX_NESTING = 100,        /* Of brackets, of blocks, of lists and of imports. */
    MAX_EVALUATION_DEPTH = 1500,
    MAX_LIST_LENGTH = 1 << 20, /* With nested lists. A `for` runs over a list. */
    MAX_NODES = 1000000,
    MAX_MEMORY_MIB = 1536,
    MAX_STATES = 100000,
    MAX_WORK = 20000000, /* Roughly, expressions evaluated and list items made. */
};

#endif
