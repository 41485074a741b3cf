/* The library functions that are written in C. Each is declared, with its parameters and their
 * defaults, by a `fn` with no body in std/. */
#ifndef POLC_FRONTEND_BUILTINS_BUILTIN_H
#define POLC_FRONTEND_BUILTINS_BUILTIN_H

#include "frontend/elaborate/tensor.h"

typedef enum {
    TAKES_VALUES,
    TAKES_PATH,     /* The first argument is not read: it is a list of a path and its indices. */
    TAKES_KEYWORDS, /* Any keywords at all, which are found in the frame. */
} Convention;

struct Builtin {
    const char *name;
    /* `args` has a value for each declared parameter. */
    Value (*run)(Elaborator *e, const Value *args);
    Op op; /* For a `run` that serves several names. */
    Convention convention;
};

/* The last row of each has no name. */
extern const Builtin core_builtins[], text_builtins[], math_builtins[], shape_builtins[],
    effect_builtins[], scan_builtins[], random_builtins[], module_builtins[], reset_builtins[],
    functional_builtins[];

#endif
