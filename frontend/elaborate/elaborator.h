/* Elaboration runs the source at compile time. Whatever it does to tensors, it adds to a graph. */
#ifndef POLC_FRONTEND_ELABORATE_ELABORATOR_H
#define POLC_FRONTEND_ELABORATE_ELABORATOR_H

#include "base/text.h"
#include "frontend/builtins/random.h"
#include "frontend/elaborate/scope.h"
#include "frontend/frontend.h"
#include "frontend/syntax/source_limits.h"
#include "ir/build.h"

typedef struct {
    const char *name; /* NULL if it is positional. */
    Value value;
} Argument;

typedef VEC(Argument) Arguments;
typedef VEC(const State *) States;

/* A call in progress, of a function or of a layer's body. */
typedef struct Frame {
    const struct Frame *caller;
    const Closure *closure;
    const Span *call;
    Arguments arguments;
} Frame;

/* The module whose code is running. */
typedef struct {
    Purpose work;
    bool hides_parts; /* They are the library's doing, so their work counts as its own. */
} Activity;

/* A file whose declarations are running. */
typedef struct Import {
    const struct Import *importer;
    const char *path; /* Simplified and interned. */
    int depth;
} Import;

/* The names of the optimizer slots that cannot share their optimizer's count of steps. */
typedef struct {
    Table uneven;      /* Some `minimize` steps them, and another does not. */
    Table conditional; /* One does, depending on a branch. */
} StepCounts;

struct Elaborator {
    Compiler *c;
    const FrontendOptions *options;
    Names names;
    Program *program;
    Scope *library, *globals;

    Sources sources;
    Table imported; /* By Import.path. */
    const Import *import;
    size_t source_bytes;
    Table used_defines;
    VEC(const Function *) entries; /* Elaborated after all other declarations. */
    Table state_names, entry_names;

    /* The graph being built: that of `init` during the declarations, then each entry's. Its span is
     * where errors are reported. */
    Builder b;
    NodeMap lifted;  /* From nodes of `init` to their copies in this entry. */
    NodeMap retired; /* Nodes of one member's initialisation, which are in no graph. */
    Random random;
    int loop_depth;
    /* By depth: the scan's body has begun to assign through a path from outside it. */
    bool is_loop_stale[MAX_LOOP_DEPTH];
    Table views; /* From each state that is one to its View. */

    const Frame *frame;
    Activity activity;
    bool detach_params;     /* Within a call of a detached function. */
    Module *optimizer;      /* While its state is being declared. */
    States *member_states;  /* Within an ensemble's declaration: the state of one member. */
    Table stepped, skipped; /* Names of the optimizer slots that some `minimize` does, or not. */
    StepCounts counts;      /* Found by an earlier elaboration of this model. */

    int depth;
    int64_t work, finished_nodes;
};

#define FAIL(e, ...) fail_at((e)->c, (e)->b.span, __VA_ARGS__)

/* elaborator.c */

/* Makes a place in the syntax tree, reached by the current calls, the builder's span. */
void locate(Elaborator *e, const Span *place);
/* Counts work against MAX_WORK, and checks the memory and the size of the graph. */
void spend(Elaborator *e, int64_t work);
/* Counts a level of recursion, which the caller takes off `depth` again. */
void descend(Elaborator *e);
/* Goes on to build that graph. */
void begin_graph(Elaborator *e, Entry *entry);
/* A builder for the outermost region of the current graph, for what all its regions may use. */
Builder outermost_builder(const Elaborator *e);
bool in_init(const Elaborator *e);
/* `prefix.key`, or whichever of the two is not empty. */
const char *join_names(Elaborator *e, const char *prefix, const char *key);
const State *add_state(Elaborator *e, const char *name, Type type, StateRole role);

/* evaluate.c */

Value evaluate(Elaborator *e, Scope *scope, const Expr *expr);
/* The same, but if the expression is the path of some state, that state is not read. */
Value evaluate_path(Elaborator *e, Scope *scope, const Expr *expr);
/* Expressions of a list or a subscript, with each `*list` spliced in. */
Value evaluate_items(Elaborator *e, Scope *scope, const Exprs *items);
/* What a `for` or an unpacking runs over: a list, a sequential module or a tensor's rows. */
const List *items_of(Elaborator *e, Value value);
/* `value.name` and `value[indices]`. State that they lead to is not read. */
Value get_attribute(Elaborator *e, Value value, const char *name);
Value get_item(Elaborator *e, Value value, const List *indices);

/* call.c */

Value evaluate_call(Elaborator *e, Scope *scope, const Expr *call);
Value call_value(Elaborator *e, Value callee, Arguments arguments);
Value call_with(Elaborator *e, Value callee, const Value *values, int count);
Value call_library(Elaborator *e, const char *name, const Value *values, int count);
/* Starts a call of the closure, and returns a scope that holds its parameters. */
Scope *enter_frame(Elaborator *e, Frame *frame, const Closure *closure, Arguments arguments);
void leave_frame(Elaborator *e, const Frame *frame);

/* statement.c */

/* Statements still to run, and then those of the enclosing blocks as far as the nearest loop. */
typedef struct Continuation {
    const Statements *statements;
    int next;
    const struct Continuation *outer;
} Continuation;

/* These give the value of a `return`, or an unbound value if none ran. */
Value run_block(Elaborator *e, Scope *scope, const Statements *block, const Continuation *after);
Value run_continuation(Elaborator *e, Scope *scope, const Continuation *rest);
void bind_target(Elaborator *e, Scope *scope, const Expr *target, Value value);

/* update.c */

/* `target = value`, for a target with a subscript or a field; or `target += value` and the like,
 * given that `operation`. */
void update_part(Elaborator *e, Scope *scope, const Expr *target, const Expr *operation,
                 Value value);

/* branch.c */

Value run_if(Elaborator *e, Scope *scope, const Statement *statement, const Continuation *after);
Value evaluate_conditional(Elaborator *e, Scope *scope, const Expr *expr);

/* guard.c */

void require_finite(Builder *b, Node *x);
/* For --guard, once all entries have their graphs. */
void guard_entries(Compiler *c, const Program *program);

/* declaration.c, entry.c and import.c */

void declare(Elaborator *e, Scope *scope, const Statement *statement);
void elaborate_entry(Elaborator *e, const Function *function);
/* What the `return` of an entry gives: a record of its outputs. */
Value evaluate_outputs(Elaborator *e, Scope *scope, const Expr *names);
/* Runs a file's declarations, unless they have already run. */
void import_file(Elaborator *e, const char *path);
void import_library(Elaborator *e);

#endif
