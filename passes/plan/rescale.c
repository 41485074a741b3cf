/* A gradient often needs both a value and a multiple of it, as GELU's does. Only the value is then
 * stored, and those who read the multiple make it again. */
#include "passes/plan/context.h"

#include "ir/plan/geometry.h"

/* What is known of a buffer. */
typedef struct {
    int writes, reads;
    int loads;      /* The reads that are instructions. */
    Buffer *source; /* If set, it holds this one times `factor`. */
    Instr factor;
    bool is_source;
} Facts;

typedef struct {
    Compiler *compiler;
    Facts *facts; /* By buffer id. */
} Rescaler;

static void count_use(Buffer *buffer, bool writes, void *context) {
    Facts *facts = &((Rescaler *)context)->facts[buffer->id];
    facts->writes += writes;
    facts->reads += !writes;
}

static Facts *facts_of(const Rescaler *r, const Kernel *kernel, const Instr *instr) {
    return &r->facts[kernel->accesses.items[instr->access].buffer->id];
}

static void count_loads(Kernel *kernel, int64_t repeats, void *context) {
    (void)repeats;
    FOR_EACH (instr, kernel->body)
        if (instr->kind == INSTR_LOAD)
            facts_of(context, kernel, instr)->loads++;
}

static bool is_only_store(const Rescaler *r, const Kernel *kernel, const Instr *instr) {
    if (instr->kind != INSTR_STORE || instr->at != NO_VALUE)
        return false;
    const Buffer *buffer = kernel->accesses.items[instr->access].buffer;
    return buffer->space == SPACE_SCRATCH && !buffer->is_mutable &&
           r->facts[buffer->id].writes == 1;
}

/* The buffer to which the kernel stores `value`, in the layout of `like`; or NULL. */
static Buffer *stored_alike(const Rescaler *r, const Kernel *kernel, int value, Access like) {
    int64_t elements = like.buffer->elements;
    FOR_EACH (instr, kernel->body) {
        if (!is_only_store(r, kernel, instr) || instr->args[0] != value)
            continue;
        const Access *access = &kernel->accesses.items[instr->access];
        like.buffer = access->buffer;
        if (access_equal(access, &like) && access->buffer->elements == elements)
            return access->buffer;
    }
    return NULL;
}

static void find_multiples(Kernel *kernel, int64_t repeats, void *context) {
    (void)repeats;
    Rescaler *r = context;
    const Instr *body = kernel->body.items;
    FOR_EACH (store, kernel->body) {
        if (!is_only_store(r, kernel, store))
            continue;
        const Instr *product = &body[store->args[0]];
        Facts *facts = facts_of(r, kernel, store);
        if (product->kind != INSTR_COMPUTE || product->op != OP_MUL || facts->is_source ||
            facts->loads != facts->reads)
            continue;
        int side = body[product->args[0]].kind == INSTR_CONST ? 0 : 1;
        Buffer *source =
            stored_alike(r, kernel, product->args[1 - side], kernel->accesses.items[store->access]);
        if (body[product->args[side]].kind != INSTR_CONST || !source || r->facts[source->id].source)
            continue;
        facts->source = source;
        facts->factor = body[product->args[side]];
        r->facts[source->id].is_source = true;
    }
}

static void load_sources(Kernel *kernel, int64_t repeats, void *context) {
    (void)repeats;
    Rescaler *r = context;
    bool loads_multiple = false;
    FOR_EACH (instr, kernel->body)
        loads_multiple |= instr->kind == INSTR_LOAD && facts_of(r, kernel, instr)->source;
    if (!loads_multiple)
        return;
    Kernel before = *kernel;
    int *positions = NEW_ARRAY(r->compiler, int, before.body.count);
    kernel->body.items = NULL;
    kernel->body.count = kernel->body.capacity = 0;
    for (int i = 0; i < before.body.count; i++) {
        Instr instr = before.body.items[i];
        for (int j = 0; j < COUNT(instr.args); j++)
            instr.args[j] = instr.args[j] == NO_VALUE ? NO_VALUE : positions[instr.args[j]];
        instr.at = instr.at == NO_VALUE ? NO_VALUE : positions[instr.at];
        positions[i] = kernel_append(r->compiler, kernel, instr, NULL);
        const Facts *facts = instr.kind == INSTR_LOAD ? facts_of(r, kernel, &instr) : NULL;
        if (!facts || !facts->source)
            continue;
        kernel->accesses.items[instr.access].buffer = facts->source;
        Instr product = instr_of(INSTR_COMPUTE, instr.dtype, positions[i]);
        product.op = OP_MUL;
        product.args[1] = kernel_append(r->compiler, kernel, facts->factor, NULL);
        positions[i] = kernel_append(r->compiler, kernel, product, NULL);
    }
}

void rescale_loads(Planner *p, const Steps *steps) {
    Rescaler r = {p->compiler, NEW_ARRAY(p->compiler, Facts, p->plan->buffers.count)};
    FOR_EACH (step, *steps)
        step_visit_buffers(*step, count_use, &r);
    steps_visit(steps, count_loads, &r);
    steps_visit(steps, find_multiples, &r);
    steps_visit(steps, load_sources, &r);
}
