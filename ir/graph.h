/* A program as graphs of primitives: what the frontend makes and the passes rewrite. */
#ifndef POLC_IR_GRAPH_H
#define POLC_IR_GRAPH_H

#include "base/vec.h"
#include "ir/op.h"
#include "ir/type.h"

enum { MAX_LOOP_DEPTH = 6 }; /* Of scans within scans, those in the library included. */

typedef struct Node Node;
typedef struct Region Region;
typedef VEC(Node *) Nodes;

/* What a call can go wrong with. The call still runs to its end. See ir/faults.h. */
typedef enum { FAULT_INDEX, FAULT_NOT_FINITE, FAULT_ASSERTION, FAULT_COUNT } Fault;

/* The i64 words that the runtime and an entry exchange on each call. */
typedef enum {
    CALL_FAULTS,                           /* A word for each Fault: 0, until it is raised. */
    CALL_RANK = CALL_FAULTS + FAULT_COUNT, /* 0 without data parallelism. */
    CALL_RANK_COUNT,                       /* 1 without data parallelism. */
    CALL_BOUNDS,                           /* The value of each of the entry's bounds. */
    CALL_WORD_COUNT = CALL_BOUNDS + MAX_BOUNDS,
} CallWord;

typedef enum {
    STATE_PARAM,
    STATE_BUFFER,
    STATE_OPTIMIZER,
    STATE_SEED, /* i64[] "polc.seed": always state 0. The runtime sets it before `init`. */
    /* i64[] "polc.calls.ENTRY": an entry that draws counts its own calls here. The count is negated
     * while the last of them is one that the guard skipped. */
    STATE_CALLS,
    /* What the library keeps beside other state, such as the digits that rounding drops from it.
     * Zero is always a sound value. */
    STATE_SUPPLEMENT,
    STATE_LOG, /* What `print` has written. It comes after all other state, and is never saved. */
} StateRole;

/* Storage that outlives a call. It is zero until `init` runs. */
typedef struct State {
    const char *name;
    int index;
    Type type;
    StateRole role;
    const Span *span;
} State;

/* ops.def says which op uses which. */
typedef struct {
    Scalar value;
    const Scalar *table;
    const State *state;
    int index, axis;
    unsigned axes; /* Bit i stands for axis i. */
    Op combine;
    int order[MAX_RANK];
    int64_t start, step, count;
    int carry_count;
    bool reverse, recomputes;
    const char *message;
    int site; /* Of a node that can raise a fault, once the passes are over. */
} Attrs;

struct Node {
    Op op;
    int id;    /* Unique in its entry, and below the entry's id_count. */
    Type type; /* Unused by a TUPLE, and by an effect that has no value. */
    Node **inputs;
    int input_count;
    Attrs attrs;
    Region *regions[2];
    const Span *span; /* A gradient node has that of the forward node, and is `backward`. */
    bool backward;
};

/* Nodes in the order of their effects. A node uses earlier nodes of this or an enclosing region. */
struct Region {
    Nodes arguments; /* OP_ARGUMENT nodes; they are not among `nodes`. */
    Nodes nodes;
    Nodes results;
};

typedef struct {
    const char *name;
    int64_t limit;
} Bound;

/* An input or an output. */
typedef struct {
    const char *name;
    Type type;
    const Span *span;
    /* If positive, every call uses every element of this input as an index in [0, index_limit),
     * so the runtime can refuse a bad one before any effect. */
    int64_t index_limit;
    const Span *index_span; /* The use that sets that limit. */
} Port;

typedef struct {
    const char *name;
    Node *tensor;     /* Or NULL, */
    const char *json; /* and then its value. */
} CallArgument;

/* A note that `result` is what the library's function gives for these arguments. Passes ignore it,
 * so it holds only as long as the entry still has all of its nodes. */
typedef struct {
    const char *function;
    VEC(CallArgument) arguments;
    Node *result;
} LibraryCall;

typedef struct Entry {
    const char *name;
    const Span *span;
    VEC(Bound) bounds;
    VEC(Port) inputs;
    VEC(Port) outputs;
    Region *body; /* Its results are the outputs. */
    int id_count;
    VEC(const LibraryCall *) library_calls; /* Inner ones first. Only an export asks for them. */
} Entry;

/* How a module was declared, for `polc explain`. */
typedef struct {
    const char *name;
    const char *kind;   /* "own", "copy", "alias" or "detach". */
    const char *source; /* The module that it copies or shares; NULL for "own". */
    int64_t members;    /* Of an ensemble; otherwise 0. */
} Binding;

typedef struct {
    const Entry *entry;
    const Node *node;
} FaultSite;

#define PRINTED_VALUE "\x1f"

/* Where one `print` leaves its lines: in rings, whose axis 0 is the line. */
typedef struct {
    const char *message;
    const State *count;   /* i64[]: its lines so far. */
    const State *headers; /* i64: a line's place among all lines, then each size of each value. */
    int entry;            /* Its index, or -1 for `init`. */
    VEC(const State *) values; /* A long axis keeps only its two ends. */
} PrintLog;

typedef struct Program {
    VEC(State *) states;
    VEC(Binding) bindings;
    VEC(Entry *) entries;
    Entry *init; /* Run once, at creation. It has no inputs and no outputs. */
    VEC(FaultSite) fault_sites;
    const State *printed_lines; /* i64[]: by all logs. NULL without any. */
    VEC(PrintLog) logs;
    int population; /* How many copies of it an instance runs, or 0. No pass looks at this. */
} Program;

/* Whether it is polc's own record of the calls, and no part of what the model has learned. */
static inline bool is_bookkeeping(const State *state) {
    return state->role == STATE_CALLS || state->role == STATE_LOG;
}

/* The number of a TUPLE's results, and the type of one. */
int tuple_size(const Node *tuple);
Type tuple_type(const Node *tuple, int index);

/* The type of the state, as a write_at with such indices sees it. */
Type indexed_type(const State *state, const Node *indices, int axis);
Type written_type(const Node *write_at);

/* Whether the node is an effect, or has one in its regions. An assertion does not count: nothing
 * in the call can observe it, so it need only stay alive and under its conditions. */
bool node_has_effects(const Node *node);
/* Whether the node is an assertion, or has one in its regions. */
bool node_asserts(const Node *node);
/* Calls `visit` on each node of the region in order, and after each on those of its regions. */
typedef void NodeVisitor(Node *node, void *context);
void region_visit(const Region *region, NodeVisitor *visit, void *context);
/* Calls `visit` on each place that holds an operand or a region's result, nested regions included.
 * The visitor may put another node there. */
typedef void UseVisitor(Node **use, void *context);
void node_visit_uses(Node *node, UseVisitor *visit, void *context);
void region_visit_uses(Region *region, UseVisitor *visit, void *context);

/* Calls `visit` on the node, then on each node of its regions. */
void node_visit(Node *node, NodeVisitor *visit, void *context);
/* Gives each argument the index of its place, after they have been rearranged. */
void region_number_arguments(Region *region);

/* Whether the node writes state, itself or in its regions. */
bool node_writes_state(const Node *node);
/* Whether the node reads a fault word, whose value depends on its place among the effects. */
bool node_reads_faults(const Node *node);
/* How many of `regions` the node has. */
int node_region_count(const Node *node);
/* What the node is for, by where it comes from. */
Purpose node_purpose(const Node *node);
/* The node whose elements a chain of views shows; for any other, itself. */
const Node *node_behind_views(const Node *node);
/* Whether the node is a constant with `value` in every element. */
bool node_is_splat(const Node *node, double value);
/* Whether it is a scatter that adds to zeros, as the gradient of a gather is. */
bool node_is_scattered_sum(const Node *node);

#endif
