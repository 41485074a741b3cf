/* A copy that expands its source, as the patches of a convolution do, is cheaper to make again for
 * the backward pass than to keep. Each copy can then stay within a tile. */
#include "passes/plan/context.h"

#include "ir/plan/geometry.h"

/* A smaller copy is cheap to keep. Any 2 by 2 kernel of stride 1 on a large image expands more. */
enum { LEAST_EXPANSION = 3 };

typedef struct {
    const Kernel *copy; /* That fills the buffer, if it is worth repeating. */
    Buffer *current;    /* Holds the latest repetition. */
    int last_read;      /* The count of matmuls at that time; 0 before the first read. */
} Expansion;

static bool is_expansion(const Kernel *kernel) {
    if (kernel->kind != KERNEL_MAP || kernel->body.count != 2 || kernel->accesses.count != 2)
        return false;
    const Instr *load = &kernel->body.items[0], *store = &kernel->body.items[1];
    const Buffer *from = kernel->accesses.items[0].buffer, *to = kernel->accesses.items[1].buffer;
    return load->kind == INSTR_LOAD && store->kind == INSTR_STORE && !from->is_mutable &&
           !to->is_mutable && to->space == SPACE_SCRATCH && kernel_points(kernel) == to->elements &&
           to->elements >= LEAST_EXPANSION * from->elements;
}

static Kernel *repeat_copy(Planner *p, Expansion *expansion) {
    Kernel *copy = kernel_clone(p->compiler, expansion->copy);
    expansion->current =
        buffer_new(p, SPACE_SCRATCH, expansion->current->dtype, expansion->current->elements);
    copy->accesses.items[1].buffer = expansion->current;
    return copy;
}

void repeat_expansions(Planner *p) {
    if (!p->schedule->repeats_expansions)
        return;
    Steps *steps = unstaged_steps(p, &p->plan->stages);
    Expansion *expansions = NEW_ARRAY(p->compiler, Expansion, p->plan->buffers.count);
    Steps result = {0};
    int matmuls = 0;
    FOR_EACH (step, *steps) {
        Kernel *kernel = (*step)->kernel;
        if (kernel && is_expansion(kernel)) {
            Buffer *buffer = kernel->accesses.items[1].buffer;
            expansions[buffer->id] = (Expansion){kernel, buffer};
        }
        bool is_matmul = kernel && kernel->kind == KERNEL_MATMUL;
        matmuls += is_matmul;
        for (int operand = 0; is_matmul && operand < 2; operand++) {
            Access *access = &kernel->accesses.items[operand];
            Expansion *expansion = &expansions[access->buffer->id];
            if (!expansion->copy)
                continue;
            /* Neighbours share a tile, and so a copy, unless one of them is split into groups. */
            bool is_apart = matmuls > expansion->last_read + 1 || m_axis(kernel) > 1;
            if (expansion->last_read && is_apart)
                append_kernel(p, &result, repeat_copy(p, expansion));
            expansion->last_read = matmuls;
            access->buffer = expansion->current;
        }
        PUSH(p->compiler, result, *step);
    }
    *steps = result;
}
