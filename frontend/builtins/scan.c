/* `scan`: its function is elaborated once, into the body of a loop. */
#include "base/numbers.h"
#include "frontend/builtins/builtin.h"

#include <inttypes.h>

typedef struct {
    Value function, dim;
    Nodes carries, sequences; /* The loop's inputs. */
    int64_t count;            /* 0 until a sequence gives it. */
    Node *node;
    int next_result;
    bool has_widened; /* A number in `init` has taken on the type that the function returns. */
} Loop;

static Value add_sequence(Elaborator *e, Value xs, void *context) {
    Loop *loop = context;
    if (xs.kind == VALUE_NONE)
        return xs;
    if (has_items(xs) && !(xs.list->count && is_number(xs.list->items[0])))
        return map_items(e, xs, add_sequence, context);
    Node *node = to_node(e, xs);
    int axis = expect_axis(e, loop->dim, node->type.shape.rank);
    Dim steps = node->type.shape.dims[axis];
    if (steps.bound)
        FAIL(e, "cannot scan over the bounded dimension %s, whose size changes from call to call",
             describe(e, dim_value(steps)));
    if (loop->count && steps.size != loop->count)
        FAIL(e, "this scan has %" PRId64 " steps, but %s has %" PRId64 " along dim %d", loop->count,
             describe(e, xs), steps.size, axis);
    loop->count = steps.size;
    node = build_move_axis(&e->b, node, axis, 0);
    PUSH(e->c, loop->sequences, node);
    return tensor_value(e, node);
}

static Value add_carry(Elaborator *e, Value init, void *context) {
    Loop *loop = context;
    if (has_items(init))
        return map_items(e, init, add_carry, context);
    if (!is_numeric(init))
        return init;
    Node *node = to_node(e, init);
    PUSH(e->c, loop->carries, node);
    return tensor_value(e, node);
}

/* With a context, for the slices of sequences. */
static Value add_argument(Elaborator *e, Value input, void *context) {
    if (has_items(input))
        return map_items(e, input, add_argument, context);
    if (input.kind != VALUE_TENSOR)
        return input;
    Type type = input.node->type;
    if (context)
        type.shape = shape_remove(type.shape, 0);
    return tensor_value(e, build_argument(&e->b, type));
}

static _Noreturn void reject_carry(Elaborator *e, Value init, Value next) {
    FAIL(e, "a scan's carry keeps its type, but it starts as %s and a step returns %s",
         describe_fully(e, init), describe_fully(e, next));
}

/* Yields the next carry, and returns `init`. Where that is a number, and the step returns another
 * type, it is changed to a constant of that type. */
static Value yield_carry(Elaborator *e, Loop *loop, Builder *outer, Value init, Value next) {
    if (has_items(init)) {
        if (!same_layout(init, next))
            reject_carry(e, init, next);
        Value *items = NEW_ARRAY(e->c, Value, init.list->count);
        for (int i = 0; i < init.list->count; i++)
            items[i] = yield_carry(e, loop, outer, init.list->items[i], next.list->items[i]);
        return record_value(e, init.list->fields, items, init.list->count);
    }
    if (!is_numeric(init) || !is_numeric(next)) {
        if (!values_identical(init, next))
            reject_carry(e, init, next);
        return init;
    }
    Type type = numeric_type(init), returned = numeric_type(next);
    bool fits = is_number(next) ? common_dtype((Value[]){init, next}, 2) == type.dtype
                                : type_equal(&type, &returned);
    if (fits) {
        PUSH(e->c, e->b.region->results, to_node_as(e, next, type));
        return init;
    }
    if (!is_number(init) || common_dtype((Value[]){init, next}, 2) != returned.dtype)
        reject_carry(e, init, next);
    loop->has_widened = true;
    return tensor_value(e, build_const(outer, returned, number_as(init, returned.dtype)));
}

static Value yield_output(Elaborator *e, Value y, void *context) {
    if (has_items(y))
        return map_items(e, y, yield_output, context);
    if (y.kind == VALUE_NONE || (y.kind == VALUE_FUNCTION && y.closure->scope == e->library))
        return y;
    Node *node = to_node(e, y);
    PUSH(e->c, e->b.region->results, node);
    return tensor_value(e, node);
}

static Value take_carry(Elaborator *e, Value init, void *context) {
    Loop *loop = context;
    if (has_items(init))
        return map_items(e, init, take_carry, context);
    if (!is_numeric(init))
        return init;
    return tensor_value(e, build_result(&e->b, loop->node, loop->next_result++));
}

static Value take_output(Elaborator *e, Value y, void *context) {
    Loop *loop = context;
    if (has_items(y))
        return map_items(e, y, take_output, context);
    if (y.kind != VALUE_TENSOR)
        return y;
    Node *stacked = build_result(&e->b, loop->node, loop->next_result++);
    /* A y with too few dimensions for `dim`, such as a loss, has its steps last. */
    int rank = stacked->type.shape.rank;
    int64_t dim = expect_int(e, loop->dim, "dim");
    int64_t axis = dim < 0 ? max_i64(dim + rank, 0) : min_i64(dim, rank - 1);
    return tensor_value(e, build_move_axis(&e->b, stacked, 0, (int)axis));
}

/* Elaborates the body, and gives the function's y. */
static Value elaborate_body(Elaborator *e, Loop *loop, Value *init, Value xs, Region **out_body) {
    loop->carries.count = 0;
    Value carries = add_carry(e, *init, loop);
    Builder outer = e->b;
    e->b = builder_nested(&outer);
    Counter step;
    push_counter(e, &step, build_argument(&e->b, (Type){I64}));
    Value arguments[2];
    arguments[0] = add_argument(e, carries, NULL);
    arguments[1] = add_argument(e, xs, loop);
    Value result = call_with(e, loop->function, arguments, COUNT(arguments));
    if (result.kind != VALUE_LIST || result.list->count != 2)
        FAIL(e, "a scan's function returns `carry, y`, and this returns %s; y may be none",
             describe(e, result));
    *init = yield_carry(e, loop, &outer, *init, in_order_of(e, *init, result.list->items[0]));
    Value y = yield_output(e, result.list->items[1], NULL);
    pop_counter(e);
    *out_body = e->b.region;
    e->b = outer;
    return y;
}

static Value scan(Elaborator *e, const Value *args) {
    Loop loop = {args[0], args[3]};
    bool reverse = expect_truth(e, args[4], "reverse");
    if (args[5].kind != VALUE_NONE)
        loop.count = expect_dim(e, int_value(expect_int(e, args[5], "length"))).size;
    Value init = args[1], xs = add_sequence(e, args[2], &loop), y;
    if (!loop.count)
        FAIL(e, "a scan needs a sequence, or length=, to tell its number of steps");
    if (++e->loop_depth > MAX_LOOP_DEPTH)
        FAIL(e, "scans are nested too deeply: the limit is %d", MAX_LOOP_DEPTH);
    Region *body;
    bool *is_stale = &e->is_loop_stale[e->loop_depth - 1];
    do {
        loop.has_widened = *is_stale = false;
        y = elaborate_body(e, &loop, &init, xs, &body);
    } while (loop.has_widened || *is_stale);
    e->loop_depth--;

    Nodes inputs = loop.carries;
    FOR_EACH (sequence, loop.sequences)
        PUSH(e->c, inputs, *sequence);
    loop.node = build_scan(&e->b, body, inputs.items, inputs.count, loop.carries.count, loop.count,
                           reverse);
    loop.node->attrs.recomputes = expect_truth(e, args[6], "recompute");
    Value *results = NEW_ARRAY(e->c, Value, 2);
    results[0] = take_carry(e, init, &loop);
    results[1] = take_output(e, y, &loop);
    return list_value(e, results, 2);
}

const Builtin scan_builtins[] = {{"scan", scan}, {NULL}};
