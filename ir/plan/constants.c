#include "ir/plan/constants.h"

#include "base/numbers.h"
#include "ir/scalar.h"

#include <string.h>

enum { TABLE_ALIGNMENT = 16 }; /* That of the widest load on a GPU. */

typedef struct {
    uint64_t hash;
    int64_t offset, size;
} Stored;

typedef struct {
    Compiler *compiler;
    Constants *constants;
    VEC(Stored) stored;
} Gatherer;

static void append_element(Gatherer *g, Dtype dtype, Scalar value) {
    uint64_t bits = scalar_bits(value, dtype);
    for (int byte = 0; byte < dtype_bytes(dtype); byte++)
        PUSH(g->compiler, g->constants->bytes, (unsigned char)(bits >> 8 * byte));
}

/* Takes back the bytes from `offset` on if they repeat a table. Returns where they are. */
static int64_t store_once(Gatherer *g, int64_t offset) {
    const unsigned char *bytes = g->constants->bytes.items;
    int64_t size = g->constants->bytes.count - offset;
    uint64_t hash = hash_bytes(HASH_START, bytes + offset, (size_t)size);
    FOR_EACH (known, g->stored)
        if (known->hash == hash && known->size == size &&
            memcmp(bytes + known->offset, bytes + offset, (size_t)size) == 0) {
            g->constants->bytes.count = (int)offset;
            return known->offset;
        }
    PUSH(g->compiler, g->stored, (Stored){hash, offset, size});
    return offset;
}

static void gather_table(Node *node, void *context) {
    Gatherer *g = context;
    if (node->op != OP_TABLE)
        return;
    while (g->constants->bytes.count % TABLE_ALIGNMENT)
        PUSH(g->compiler, g->constants->bytes, 0);
    int64_t offset = g->constants->bytes.count;
    for (int64_t i = 0; i < shape_elements(&node->type.shape); i++)
        append_element(g, node->type.dtype, node->attrs.table[i]);
    offset = store_once(g, offset);
    node_map_set(&g->constants->offsets, node, COPY_ARRAY(g->compiler, &offset, 1));
}

const Constants *gather_constants(Compiler *c, const Program *program) {
    Gatherer g = {c, NEW(c, Constants)};
    g.constants->offsets = (NodeMap){c};
    FOR_EACH (entry, program->entries)
        region_visit((*entry)->body, gather_table, &g);
    region_visit(program->init->body, gather_table, &g);
    return g.constants;
}

int64_t constant_offset(const Constants *constants, const Node *table) {
    return *(const int64_t *)node_map_get(&constants->offsets, table);
}
