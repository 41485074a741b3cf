/* Turns each `print` into writes to a log, which the runtime reads whenever the call pauses and
 * when it ends. So no back end knows of printing, and a CUDA graph can hold it. */
#include "passes/passes.h"
#include "passes/rewrite.h"

#include "base/numbers.h"
#include "base/text.h"

enum {
    WHOLE_ELEMENTS = 256,   /* A larger tensor shows only the ends of its axes, */
    ENDS = 6,               /* three at each. */
    QUEUED_CALLS = 64,      /* Room for the lines of so many calls that nobody has waited for, */
    LOG_ELEMENTS = 1 << 16, /* unless that is more than this. */
};

typedef struct {
    Program *program;
    int entry;
    NodeMap repeats; /* From a print to how often a call can reach it. */
} Logger;

static void count_repeats(Compiler *c, Logger *logger, const Region *region, int64_t repeats) {
    FOR_EACH (item, region->nodes) {
        Node *node = *item;
        if (node->op == OP_PRINT)
            node_map_set(&logger->repeats, node, COPY_ARRAY(c, &repeats, 1));
        int64_t steps = node->op == OP_SCAN ? min_i64(node->attrs.count, LOG_ELEMENTS) : 1;
        for (int i = 0; i < node_region_count(node); i++)
            count_repeats(c, logger, node->regions[i], min_i64(repeats * steps, LOG_ELEMENTS));
    }
}

static const State *add_log_state(const Builder *b, Program *program, Type type) {
    int index = program->states.count;
    State state = {string_format(b->compiler, "polc.log.%d", index), index, type, STATE_LOG,
                   b->span};
    PUSH(b->compiler, program->states, COPY_ARRAY(b->compiler, &state, 1));
    return program->states.items[index];
}

/* Of `shape`, with the vector along `axis`. */
static Node *along(Builder *b, Node *vector, int axis, Shape shape) {
    Shape thin = shape;
    for (int other = 0; other < shape.rank; other++)
        thin.dims[other] = other == axis ? vector->type.shape.dims[0] : (Dim){1};
    shape.dims[axis] = thin.dims[axis];
    return build_broadcast(b, build_reshape(b, vector, thin), shape);
}

/* Gives the axis the static size `kept`: its first elements if that is all, or else both ends. */
static Node *keep_ends(Builder *b, Node *x, int axis, int64_t kept) {
    Node *place = build_iota(b, (Dim){kept});
    Node *size = build_broadcast(b, build_dim_size(b, x->type.shape.dims[axis]), place->type.shape);
    Node *left_out =
        build_binary(b, OP_MAX, build_binary(b, OP_SUB, size, build_like(b, size, (double)kept)),
                     build_like(b, size, 0));
    Node *is_front = build_binary(b, OP_LT, place, build_like(b, place, ENDS / 2.0));
    Node *index =
        build_ternary(b, OP_WHERE, is_front, place, build_binary(b, OP_ADD, place, left_out));
    index = build_binary(b, OP_MIN, index, build_binary(b, OP_SUB, size, build_like(b, size, 1)));
    return build_gather(b, x, along(b, index, axis, x->type.shape), axis);
}

static Node *shown_part(Builder *b, Node *x) {
    bool is_large = shape_elements(&x->type.shape) > WHOLE_ELEMENTS;
    for (int axis = 0; axis < x->type.shape.rank; axis++) {
        Dim dim = x->type.shape.dims[axis];
        int64_t kept = is_large ? min_i64(dim.size, ENDS) : dim.size;
        if (dim.bound || kept < dim.size)
            x = keep_ends(b, x, axis, kept);
    }
    return x;
}

/* Gives the count before. */
static Node *count_up(Builder *b, const State *counter) {
    Node *count = build_read(b, counter);
    build_write(b, counter, build_binary(b, OP_ADD, count, build_like(b, count, 1)));
    return count;
}

static Node *build_header(Builder *b, Node *line, const Node *print) {
    Shape one = {.rank = 1, .dims = {{1}}};
    Nodes parts = {0};
    PUSH(b->compiler, parts, build_reshape(b, line, one));
    for (int i = 1; i < print->input_count; i++) {
        const Shape *shape = &print->inputs[i]->type.shape;
        for (int axis = 0; axis < shape->rank; axis++)
            PUSH(b->compiler, parts, build_reshape(b, build_dim_size(b, shape->dims[axis]), one));
    }
    return build_concat(b, parts.items, parts.count, 0);
}

static const State *write_ring(Builder *b, Program *program, Node *value, Node *count,
                               int64_t lines) {
    Node *capacity = build_like(b, count, (double)lines);
    Node *laps = build_binary(b, OP_DIV, count, capacity);
    Node *place = build_binary(b, OP_SUB, count, build_binary(b, OP_MUL, laps, capacity));
    Node *row = build_new_axis(b, value, 0, (Dim){1});
    Type type = row->type;
    type.shape.dims[0].size = lines;
    const State *ring = add_log_state(b, program, type);
    build_write_at(b, ring, build_broadcast(b, place, row->type.shape), row, 0);
    return ring;
}

static void write_log(Builder *b, Logger *logger, Node *print) {
    Program *program = logger->program;
    int64_t repeats = *(int64_t *)node_map_get(&logger->repeats, print);
    if (!program->printed_lines)
        program->printed_lines = add_log_state(b, program, (Type){I64});
    Node *header = build_header(b, count_up(b, program->printed_lines), print);
    Nodes values = {0};
    int64_t elements = shape_elements(&header->type.shape);
    for (int i = 1; i < print->input_count; i++) {
        PUSH(b->compiler, values, shown_part(b, print->inputs[i]));
        elements += shape_elements(&values.items[i - 1]->type.shape);
    }
    int64_t lines = min_i64(repeats * QUEUED_CALLS, max_i64(QUEUED_CALLS, LOG_ELEMENTS / elements));
    PrintLog log = {print->attrs.message, add_log_state(b, program, (Type){I64}),
                    .entry = logger->entry};
    Node *count = count_up(b, log.count);
    log.headers = write_ring(b, program, header, count, lines);
    FOR_EACH (value, values)
        PUSH(b->compiler, log.values, write_ring(b, program, *value, count, lines));
    PUSH(b->compiler, program->logs, log);
}

static Node *log_print(Rewriter *r, Node *node) {
    if (node->op != OP_PRINT)
        return rewrite_keep(r, node);
    Logger *logger = r->context;
    Builder *b = &r->builder, arm = builder_nested(b);
    bool is_sure = node_is_splat(node->inputs[0], true);
    write_log(is_sure ? b : &arm, logger, node);
    if (!is_sure)
        build_if(b, node->inputs[0], arm.region, builder_nested(b).region);
    return node;
}

static void log_entry(Compiler *c, Program *program, Entry *entry, int index) {
    Logger logger = {program, index, {c}};
    count_repeats(c, &logger, entry->body, 1);
    if (logger.repeats.count)
        rewrite_entry(c, entry, log_print, &logger);
}

void log_prints(Compiler *c, Program *program) {
    if (program->init)
        log_entry(c, program, program->init, -1);
    for (int i = 0; i < program->entries.count; i++)
        log_entry(c, program, program->entries.items[i], i);
}
