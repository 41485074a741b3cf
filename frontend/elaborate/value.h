/* What an expression evaluates to. A tensor is a node of the graph; all else exists only while the
 * model is compiled. Values never change. */
#ifndef POLC_FRONTEND_ELABORATE_VALUE_H
#define POLC_FRONTEND_ELABORATE_VALUE_H

#include "frontend/syntax/syntax.h"
#include "ir/graph.h"

typedef struct Elaborator Elaborator;
typedef struct Scope Scope;
typedef struct Module Module;
typedef struct Blueprint Blueprint;
typedef struct Builtin Builtin;
typedef struct Ensemble Ensemble;
typedef struct Path Path;
typedef struct Value Value;

typedef enum {
    VALUE_UNBOUND, /* Of a variable that has no value at present. */
    VALUE_INVALID, /* Of a variable whose use is an error; `text` says why. */
    VALUE_NONE,
    VALUE_BOOL,
    VALUE_INT,
    VALUE_FLOAT,
    VALUE_STRING,
    VALUE_DIM,    /* The size of a bounded dimension. */
    VALUE_TENSOR, /* `node`, in `entry`. */
    VALUE_STATE,  /* Storage, not yet read. */
    VALUE_LIST,
    VALUE_RECORD,
    VALUE_SLICE, /* A `list` of start, stop and step. */
    VALUE_ELLIPSIS,
    VALUE_DTYPE,
    VALUE_TYPE,
    VALUE_FUNCTION,
    VALUE_LAYER,
    VALUE_BLUEPRINT, /* A layer with its arguments. A declaration makes it a module. */
    VALUE_MODULE,
} ValueKind;

typedef struct {
    const Value *items;
    const char *const *fields; /* Of a record: the name of each item. */
    int count;
    int depth, weight; /* How deeply lists nest in it, and how many items they have in all. */
} List;

typedef struct {
    const Function *function;
    Scope *scope;
    const Builtin *builtin; /* Or NULL. */
} Closure;

struct Value {
    ValueKind kind;
    bool is_detached; /* Of state, a module or a function: no gradient reaches the params. */
    union {
        int64_t i; /* A bool too. */
        double f;
        const char *text; /* Interned. */
        Dim dim;
        struct {
            Node *node;
            const Entry *entry;
            Path *path; /* If it was read from state; or NULL. */
        };
        const State *state;
        const List *list;
        Dtype dtype;
        const Type *type;
        const Closure *closure; /* A layer too. */
        Blueprint *blueprint;
        Module *module;
    };
};

typedef VEC(Value) Values;

#define NONE ((Value){VALUE_NONE})

Value bool_value(bool truth);
Value int_value(int64_t number);
Value float_value(double number);
Value number_value(Scalar number, Dtype dtype);
Value string_value(Elaborator *e, const char *text);
/* An int, unless the dimension is bounded. */
Value dim_value(Dim dim);
Value tensor_value(const Elaborator *e, Node *node);
/* These keep the arrays that they are given. */
Value list_value(Elaborator *e, const Value *items, int count);
Value record_value(Elaborator *e, const char *const *fields, const Value *items, int count);
Value pair_value(Elaborator *e, Value first, Value second);
Value shape_value(Elaborator *e, const Shape *shape);
/* A function or a layer. */
Value closure_value(Elaborator *e, ValueKind kind, Closure closure);

/* A bool, an int or a float. */
bool is_number(Value value);
/* A number, a bounded size, a tensor or state. */
bool is_numeric(Value value);
/* A function, a layer, a blueprint or a module. */
bool is_callable(Value value);
/* A list or a record. */
bool has_items(Value value);
/* A record with a `family`. The shapes of its tensors are aligned at their ends. */
bool is_distribution(Value value);
/* A record that is not a distribution. Its fields are taken to share their leading dimensions. */
bool is_data_record(Value value);
/* A list of a string and a value, as named_parameters gives. */
bool is_named_item(Value value);
/* State, or a record with state in it. */
bool holds_state(Value value);
/* The type of a numeric value. */
Type numeric_type(Value value);
double number_as_double(Value number);
Scalar number_as(Value number, Dtype dtype);
/* NULL if the record has no such field. */
const Value *record_field(Value record, const char *name);
/* What `value` has for field `index` of `record`: its field of that name, if it is a record with
 * the same fields in any order, or else itself. */
Value matching_field(Elaborator *e, Value record, Value value, int index);

/* Whether the two are known, at compile time, to be the same. */
bool values_identical(Value a, Value b);
/* Whether both are lists of one length, or records with the same fields. */
bool same_layout(Value a, Value b);
/* The value, with the fields of each record in the order that they have in `like`, if they can be.
 */
Value in_order_of(Elaborator *e, Value like, Value value);
/* A list or record like the given one, with `transform` applied to each item. */
typedef Value Transform(Elaborator *e, Value value, void *context);
Value map_items(Elaborator *e, Value container, Transform *transform, void *context);

/* These fail, naming `what`, on a value of the wrong kind. A whole float counts as an int. */
int64_t expect_int(Elaborator *e, Value value, const char *what);
const List *expect_list(Elaborator *e, Value value, const char *what);
const char *expect_string(Elaborator *e, Value value, const char *what);
/* Whether a compile-time value counts as true. */
bool expect_truth(Elaborator *e, Value value, const char *what);
/* An axis of a tensor of that rank; a negative one counts from the end. */
int expect_axis(Elaborator *e, Value value, int rank);
/* `f32` alone stands for `f32[]`. */
Type expect_type(Elaborator *e, Value value);
Dim expect_dim(Elaborator *e, Value value);
/* The items of a list, with nested lists spliced in, or else the one value: at most MAX_RANK. */
const List *expect_sizes(Elaborator *e, Value value);
Shape expect_shape(Elaborator *e, Value value);

/* For messages: `f32[2, 3]`, `[1, 2]`, `the module actor`. */
const char *describe(Elaborator *e, Value value);
/* The same, but with a record's fields. */
const char *describe_fully(Elaborator *e, Value value);
const char *describe_type(Elaborator *e, Type type);

#endif
