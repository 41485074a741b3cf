/* An input that is always used whole as indices can be checked before the call has any effect. */
#include "ir/faults.h"
#include "passes/passes.h"

/* The input whose every element the value holds, and nothing else; or NULL. */
static const Node *input_behind(const Node *node) {
    while (op_is(node->op, VIEW) && node->op != OP_SLICE && node->op != OP_WINDOW)
        node = node->inputs[0];
    return node->op == OP_INPUT ? node : NULL;
}

static void note_indices(Entry *entry, const Node *user, const Node *indices) {
    const Node *input = input_behind(indices);
    Dim extent = indexed_dim(user);
    if (!input || extent.bound)
        return;
    Port *port = &entry->inputs.items[input->attrs.index];
    if (port->index_limit && port->index_limit <= extent.size)
        return;
    port->index_limit = extent.size;
    port->index_span = user->span;
}

void find_index_limits(Compiler *c, const Program *program, Entry *entry) {
    (void)c, (void)program;
    FOR_EACH (item, entry->body->nodes) {
        const Node *node = *item;
        if (op_is(node->op, INDEXES))
            note_indices(entry, node, node->inputs[1]);
        else if (node->op == OP_WRITE_AT)
            note_indices(entry, node, node->inputs[0]);
    }
}
