#include "passes/freeze.h"

#include "base/numbers.h"
#include "ir/faults.h"
#include "ir/reference/reference.h"
#include "ir/verify.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

#include <string.h>

/* An exported entry is the only rank, has no guard, and need not count its calls. */
static Node *leave_runtime(Rewriter *r, Node *node) {
    if (node->op == OP_RANK_SUM)
        return node->inputs[0];
    if (node->op == OP_CALL_WORD && node->attrs.index < CALL_BOUNDS)
        return build_like(&r->builder, node, node->attrs.index == CALL_RANK_COUNT);
    if (node->op == OP_WRITE && node->attrs.state->role == STATE_CALLS)
        return node;
    return rewrite_keep(r, node);
}

static void refuse_effect(Node *node, void *context) {
    const Builder *b = context;
    if (node->op == OP_PHILOX)
        fail_at(b->compiler, node->span,
                "'%s' draws random numbers here, so it cannot be exported; write an entry that "
                "takes mode(distribution) instead, or that gets its noise as an input",
                b->entry->name);
    if (node->op == OP_WRITE || node->op == OP_WRITE_AT)
        fail_at(b->compiler, node->span,
                "'%s' writes to '%s' here, so it cannot be exported; write an entry that only "
                "reads it, or that takes it as an input and returns its next value",
                b->entry->name, node->attrs.state->name);
}

static Frozen without_state(Compiler *c, Entry *entry) {
    Frozen frozen = {NEW(c, Program), entry};
    PUSH(c, frozen.program->entries, entry);
    return frozen;
}

/* A new state, unless one of this name has these elements. */
static const State *frozen_state(Compiler *c, Frozen *frozen, const char *name, Type type,
                                 const Scalar *elements) {
    size_t bytes = (size_t)shape_elements(&type.shape) * sizeof *elements;
    FOR_EACH (known, frozen->program->states)
        if (strcmp((*known)->name, name) == 0 && type_equal(&(*known)->type, &type) &&
            memcmp(frozen->values.items[(*known)->index], elements, bytes) == 0)
            return *known;
    State *state = NEW(c, State);
    *state = (State){name, frozen->program->states.count, type, STATE_BUFFER};
    PUSH(c, frozen->program->states, state);
    PUSH(c, frozen->values, elements);
    return state;
}

typedef struct {
    Compiler *compiler;
    Frozen frozen;
    const Scalar *const *values; /* Of the states that the entry has read until now. */
} Freezer;

/* In place, so that the notes of library calls still hold. */
static void freeze_leaf(Node *node, void *context) {
    Freezer *f = context;
    if (node->op != OP_READ && node->op != OP_TABLE)
        return;
    const State *old = node->attrs.state;
    const State *state = frozen_state(f->compiler, &f->frozen, old ? old->name : "table",
                                      node->type, old ? f->values[old->index] : node->attrs.table);
    node->op = OP_READ;
    node->attrs = (Attrs){.state = state};
}

static Frozen freeze_leaves(Compiler *c, Entry *entry, const Scalar *const *values) {
    Freezer f = {c, without_state(c, entry), values};
    remove_dead_code(c, entry);
    region_visit(entry->body, freeze_leaf, &f);
    program_verify(c, f.frozen.program, "freeze");
    number_fault_sites(c, f.frozen.program);
    return f.frozen;
}

Frozen freeze(Compiler *c, Entry *entry, const Scalar *const *values) {
    rewrite_entry(c, entry, leave_runtime, NULL);
    remove_dead_code(c, entry);
    region_visit(entry->body, refuse_effect, &(Builder){c, entry});
    if (!entry->outputs.count)
        fail_at(c, entry->span, "'%s' returns nothing, so there is nothing to export", entry->name);
    return freeze_leaves(c, entry, values);
}

/* What is known of a node that depends on state alone. */
typedef struct {
    Node *copy;       /* In the entry that computes such nodes. */
    int64_t room;     /* The elements of state that it stands for. */
    const char *name; /* Of the first such state, or NULL. */
    const char *op;   /* The last that has changed its numbers, or NULL. */
    Scalar *elements; /* If it is to be computed now. */
} Fixed;

typedef struct {
    Frozen *frozen;
    Builder builder; /* Of that entry. */
    NodeMap fixed, copies;
    VEC(Scalar *) outputs;
    Reference *reference;
} Precomputer;

static bool may_be_fixed(const Node *node) {
    for (int axis = 0; axis < node->type.shape.rank; axis++)
        if (node->type.shape.dims[axis].bound)
            return false;
    if (!node->input_count)
        return node->op == OP_READ || node->op == OP_CONST || node->op == OP_IOTA;
    /* A bad index is a fault of the call that meets it. */
    return !op_is(node->op, EFFECT | TUPLE | INDEXES);
}

/* Where a fixed node is used by one that is not: it is stored, or else what it is made from is. */
static void store(Node **use, void *context) {
    Precomputer *p = context;
    Compiler *c = p->builder.compiler;
    Node *node = *use;
    Fixed *fixed = node_map_get(&p->fixed, node);
    if (!fixed || !fixed->copy)
        return;
    Node *copy = fixed->copy;
    fixed->copy = NULL;
    int64_t elements = shape_elements(&node->type.shape);
    if (elements > fixed->room) {
        node_visit_uses(node, store, p);
        return;
    }
    fixed->elements = NEW_ARRAY(c, Scalar, elements);
    PUSH(c, p->outputs, fixed->elements);
    PUSH(c, p->builder.region->results, copy);
    PUSH(c, p->builder.entry->outputs, (Port){fixed->name, node->type});
}

static void find_fixed(Node *node, void *context) {
    Precomputer *p = context;
    if (!may_be_fixed(node))
        return;
    int64_t elements = shape_elements(&node->type.shape);
    Fixed fixed = {0};
    if (node->op == OP_READ)
        fixed = (Fixed){.room = elements, .name = node->attrs.state->name};
    for (int i = 0; i < node->input_count; i++) {
        const Fixed *operand = node_map_get(&p->fixed, node->inputs[i]);
        if (!operand)
            return;
        fixed.room = min_i64(fixed.room + operand->room, elements);
        fixed.name = fixed.name ? fixed.name : operand->name;
        fixed.op = op_is(node->op, VIEW) ? operand->op : op_name(node->op);
    }
    fixed.copy = build_copy(&p->builder, node, &p->copies);
    node_map_set(&p->fixed, node, COPY_ARRAY(p->builder.compiler, &fixed, 1));
}

static void store_operands(Node *node, void *context) {
    Precomputer *p = context;
    for (int i = 0; !node_map_has(&p->fixed, node) && i < node->input_count; i++)
        store(&node->inputs[i], p);
    for (int i = 0; i < node_region_count(node); i++)
        FOR_EACH (result, node->regions[i]->results)
            store(result, p);
}

static void compute_stored(Compiler *c, void *context) {
    Precomputer *p = context;
    remove_dead_code(c, p->builder.entry);
    Program *program = without_state(c, p->builder.entry).program;
    program->states = p->frozen->program->states;
    p->reference = reference_create(c, program, (ReferenceOptions){.float32 = true, .threads = 1});
    FOR_EACH (state, program->states)
        memcpy(reference_state(p->reference, *state), p->frozen->values.items[(*state)->index],
               (size_t)shape_elements(&(*state)->type.shape) * sizeof(Scalar));
    reference_call(p->reference, p->builder.entry, &(ReferenceCall){.outputs = p->outputs.items});
}

/* A single number becomes a constant, which may decide a branch. */
static Node *use_stored(Rewriter *r, Node *node) {
    Precomputer *p = r->context;
    const Fixed *fixed = node_map_get(&p->fixed, node);
    if (!fixed || !fixed->elements)
        return rewrite_keep(r, node);
    if (shape_elements(&node->type.shape) == 1)
        return build_const(&r->builder, node->type, fixed->elements[0]);
    const char *name = fixed->op
                           ? string_format(r->builder.compiler, "%s of %s", fixed->op, fixed->name)
                           : fixed->name;
    return build_read(&r->builder, frozen_state(r->builder.compiler, p->frozen, name, node->type,
                                                fixed->elements));
}

static void precompute_once(Compiler *c, Frozen *frozen) {
    Entry *entry = frozen->entry, *side = NEW(c, Entry);
    side->body = NEW(c, Region);
    Precomputer p = {frozen, {c, side, side->body}, {c}, {c}};
    region_visit(entry->body, find_fixed, &p);
    region_visit(entry->body, store_operands, &p);
    FOR_EACH (result, entry->body->results)
        store(result, &p);
    bool succeeded = compiler_try(c, compute_stored, &p);
    if (p.reference)
        reference_free(p.reference);
    if (!succeeded)
        fail_with(c, c->error);
    rewrite_entry(c, entry, use_stored, &p);
}

void precompute(Compiler *c, Frozen *frozen) {
    /* Twice, since the constants of the first round may let more be simplified. */
    for (int round = 0; round < 2; round++) {
        simplify(c, frozen->program, frozen->entry);
        precompute_once(c, frozen);
        *frozen = freeze_leaves(c, frozen->entry, frozen->values.items);
    }
}
