/* A stream's number is a hash of the draw's purpose and ordinal, plus a different odd multiple of
 * each counter: the entry's calls, the rank, and each enclosing loop step and ensemble member. */
#include "base/numbers.h"
#include "frontend/builtins/builtin.h"

#include <string.h>

enum { WEIGHT_OF_CALLS, WEIGHT_OF_RANK, WEIGHT_OF_COUNTERS };

void push_counter(Elaborator *e, Counter *counter, Node *index) {
    *counter = (Counter){e->random.counters, index};
    e->random.counters = counter;
}

void pop_counter(Elaborator *e) {
    e->random.counters = e->random.counters->outer;
}

static Node *build_int(Builder *b, uint64_t value) {
    return build_const(b, (Type){I64}, (Scalar){.i = (int64_t)value});
}

static Node *add_multiple(Builder *b, Node *sum, Node *counter, int position) {
    uint64_t weight = hash_int(hash_int(HASH_START, position), position) | 1;
    Node *multiple = build_binary(b, OP_MUL, counter, build_int(b, weight));
    return sum ? build_binary(b, OP_ADD, sum, multiple) : multiple;
}

static void prepare_draws(Elaborator *e) {
    Random *random = &e->random;
    Builder b = outermost_builder(e);
    random->seed = build_read(&b, e->program->states.items[0]);
    if (in_init(e))
        return;
    const char *name = join_names(e, "polc.calls", b.entry->name);
    random->counter = add_state(e, name, (Type){I64}, STATE_CALLS);
    random->calls = build_read(&b, random->counter);
    if (e->options->guard)
        random->calls = build_unary(&b, OP_ABS, random->calls);
    random->offset = random->shared_offset = add_multiple(&b, NULL, random->calls, WEIGHT_OF_CALLS);
    if (e->options->data_parallel)
        random->offset =
            add_multiple(&b, random->offset, build_call_word(&b, CALL_RANK), WEIGHT_OF_RANK);
}

void count_call(Elaborator *e) {
    Node *calls = e->random.calls;
    if (calls)
        build_write(&e->b, e->random.counter,
                    build_binary(&e->b, OP_ADD, calls, build_int(&e->b, 1)));
}

static uint64_t next_site(Elaborator *e) {
    Random *random = &e->random;
    int64_t *count = table_get(&random->draw_counts, random->purpose);
    if (!count) {
        count = NEW(e->c, int64_t);
        table_set(e->c, &random->draw_counts, random->purpose, count);
    }
    uint64_t hash = hash_bytes(HASH_START, random->purpose, strlen(random->purpose));
    return hash_int(hash_int(hash, in_init(e)), (*count)++);
}

static Node *next_stream(Elaborator *e, bool is_shared) {
    Node *offset = is_shared ? e->random.shared_offset : e->random.offset;
    Node *stream = build_int(&e->b, next_site(e));
    if (offset)
        stream = build_binary(&e->b, OP_ADD, stream, offset);
    int position = WEIGHT_OF_COUNTERS;
    for (const Counter *counter = e->random.counters; counter; counter = counter->outer)
        if (!counter->is_ignored && !(is_shared && counter->ensemble))
            stream = add_multiple(&e->b, stream, counter->index, position++);
    return stream;
}

Node *draw_seed(Elaborator *e) {
    if (!e->random.seed)
        prepare_draws(e);
    Node *stream = next_stream(e, true);
    return build_ternary(&e->b, OP_PHILOX, e->random.seed, stream, build_int(&e->b, 0));
}

/* Each element's row-major position, with bounded dimensions at their largest. */
static Node *element_numbers(Builder *b, Shape shape) {
    Dim all = {shape_elements(&shape), shape.rank ? shape.dims[0].bound : 0};
    if (reshape_keeps_bounds(b->entry, &(Shape){1, {all}}, &shape))
        return build_reshape(b, build_iota(b, all), shape);
    Node *inner = element_numbers(b, shape_remove(shape, 0));
    Node *rows = build_iota(b, shape.dims[0]);
    Scalar stride = {.i = shape_elements(&inner->type.shape)};
    rows = build_binary(b, OP_MUL, rows, build_const(b, rows->type, stride));
    for (int axis = 1; axis < shape.rank; axis++)
        rows = build_new_axis(b, rows, axis, shape.dims[axis]);
    return build_binary(b, OP_ADD, rows, build_broadcast(b, inner, shape));
}

static Value random_bits(Elaborator *e, const Value *args) {
    Builder *b = &e->b;
    Shape shape = expect_shape(e, args[0]);
    if (!e->random.seed)
        prepare_draws(e);
    Node *key = build_broadcast(b, e->random.seed, shape);
    Node *stream = build_broadcast(b, next_stream(e, false), shape);
    return tensor_value(e, build_ternary(b, OP_PHILOX, key, stream, element_numbers(b, shape)));
}

const Builtin random_builtins[] = {{"_random_bits", random_bits}, {NULL}};
