/* An input that is always used whole as indices can be checked before the call has any effect. */
#include "passes/passes.h"

/* The input whose every element the value holds, and nothing else; or NULL. */
static const Node *input_behind(const Node *node) {
    while (op_is(node->op, VIEW) && node->op != OP_SLICE && node->op != OP_WINDOW)
        node = node->inputs[0];
    return node->op == OP_INPUT ? node : NULL;
}

static void note_indices(Entry *entry, const Node *indices, Dim extent) {
    const Node *input = input_behind(indices);
    if (!input || extent.bound)
        return;
    int64_t *limit = &entry->inputs.items[input->attrs.index].index_limit;
    if (!*limit || extent.size < *limit)
        *limit = extent.size;
}

void find_index_limits(Compiler *c, const Program *program, Entry *entry) {
    (void)c, (void)program;
    FOR_EACH (item, entry->body->nodes) {
        const Node *node = *item;
        int axis = node->attrs.axis;
        if (node->op == OP_GATHER || node->op == OP_SCATTER_ADD)
            note_indices(entry, node->inputs[1], node->inputs[0]->type.shape.dims[axis]);
        else if (node->op == OP_WRITE_AT)
            note_indices(entry, node->inputs[0], node->attrs.state->type.shape.dims[axis]);
    }
}
