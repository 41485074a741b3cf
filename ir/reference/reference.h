/* The eager reference: runs a graph op by op, and shares no kernel with the back ends. */
#ifndef POLC_IR_REFERENCE_REFERENCE_H
#define POLC_IR_REFERENCE_REFERENCE_H

#include "ir/reference/array.h"

typedef struct {
    /* Rounds the result of every op to float32, where otherwise all is float64. How far the two
     * modes differ on a tensor measures what rounding alone can do to it. */
    bool float32;
    /* A call that raises FAULT_NOT_FINITE leaves all state as it was. */
    bool guard;
    /* Fills in each call's `trace`. With `float32`, it finds what overflows only there. */
    bool trace;
    int threads; /* For large ops. The results do not depend on it. */
} ReferenceOptions;

/* Tensors are row-major, at the sizes that this call's bounds give them, and are the caller's. */
typedef struct {
    int64_t bounds[MAX_BOUNDS];
    const Scalar *const *inputs;
    Scalar *const *outputs;
    /* With `float32`: a relative error for each op that compiled code rounds more than once, which
     * are sums and polynomials. Whole numbers, such as exp(0) or a count, stay exact. Unless it
     * is 0, denormals are flushed too. */
    double extra_error;
    /* With `float32`, unless it is 0: decides for each other op that rounds whether it leans up or
     * down, so that values which tie but for rounding come out either way. */
    uint64_t leaning;
    Shortening shortening; /* With `float32`. */
    /* By node id, or NULL for all. Other nodes do not run, and the call then gives no outputs. */
    const bool *wanted;
    /* If not NULL, sees each value once it is computed, and the condition of each `if`, with no
     * result, before its arm runs. */
    void (*watch)(void *watcher, const Node *node, const Array *operands, const Array *result);
    void *watcher;

    /* Set by the call: */
    int64_t faults[FAULT_COUNT]; /* As the call words hold them. */
    /* If NaN or infinity reached an output, the state or a check for it: a diagnostic that names
     * the op where it arose, with its line, its callers and its operands. Otherwise NULL. */
    const char *trace;
} ReferenceCall;

typedef struct Reference Reference;

/* An instance whose state is all zero, for a program that run_reference_pipeline has prepared.
 * Tensors live outside the compiler's memory: call reference_free, also after a failure, and before
 * compiler_free. The functions below fail only for lack of memory. */
Reference *reference_create(Compiler *c, const Program *program, ReferenceOptions options);
void reference_free(Reference *reference);

/* Sets the seed and runs the program's `init`. */
void reference_init(Reference *reference, uint64_t seed);
void reference_call(Reference *reference, const Entry *entry, ReferenceCall *call);
/* The row-major elements of a state, to read or write until the next call. */
Scalar *reference_state(Reference *reference, const State *state);

/* The size that `dim` has under the given values of the entry's bounds. */
int64_t reference_size(const Entry *entry, Dim dim, const int64_t *bounds);

#endif
