#include "ir/faults.h"

typedef struct {
    Compiler *compiler;
    Program *program;
    const Entry *entry;
} Numbering;

Dim indexed_dim(const Node *node) {
    if (op_is(node->op, INDEXES))
        return node->inputs[0]->type.shape.dims[node->attrs.axis];
    if (node->op == OP_WRITE_AT)
        return written_type(node).shape.dims[node->attrs.axis];
    return (Dim){0};
}

static void number_site(Node *node, void *context) {
    Numbering *n = context;
    if (node->op != OP_REQUIRE && !indexed_dim(node).size)
        return;
    if (n->program->fault_sites.count == FAULT_SITE_LIMIT)
        fail_at(n->compiler, node->span, "a program may index or assert in at most %d places",
                FAULT_SITE_LIMIT);
    node->attrs.site = n->program->fault_sites.count;
    PUSH(n->compiler, n->program->fault_sites, (FaultSite){n->entry, node});
}

void number_fault_sites(Compiler *c, Program *program) {
    if (program->init)
        region_visit(program->init->body, number_site, &(Numbering){c, program, program->init});
    FOR_EACH (entry, program->entries)
        region_visit((*entry)->body, number_site, &(Numbering){c, program, *entry});
}
