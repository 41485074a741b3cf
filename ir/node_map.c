#include "ir/node_map.h"

#include "base/numbers.h"

enum { FIRST_CAPACITY = 16 };

struct NodeMapSlot {
    const Node *node;
    void *value;
};

static NodeMapSlot *find_slot(const NodeMap *map, const Node *node) {
    size_t mask = map->capacity - 1;
    size_t at = hash_int(HASH_START, node->id) & mask;
    while (map->slots[at].node && map->slots[at].node != node)
        at = (at + 1) & mask;
    return &map->slots[at];
}

static void grow(NodeMap *map) {
    NodeMap old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    map->slots = NEW_ARRAY(map->compiler, NodeMapSlot, map->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].node)
            *find_slot(map, old.slots[i].node) = old.slots[i];
}

void *node_map_get(const NodeMap *map, const Node *node) {
    return map->count ? find_slot(map, node)->value : NULL;
}

void node_map_set(NodeMap *map, const Node *node, void *value) {
    if (4 * map->count >= 3 * map->capacity)
        grow(map);
    NodeMapSlot *slot = find_slot(map, node);
    map->count += !slot->node;
    *slot = (NodeMapSlot){node, value};
}

bool node_map_has(const NodeMap *map, const Node *node) {
    return node_map_get(map, node) != NULL;
}

bool node_map_add(NodeMap *map, Node *node) {
    if (node_map_has(map, node))
        return false;
    node_map_set(map, node, node);
    return true;
}

NodeMap region_definitions(Compiler *c, const Region *region) {
    NodeMap defined = {c};
    FOR_EACH (argument, region->arguments)
        node_map_add(&defined, *argument);
    FOR_EACH (node, region->nodes)
        node_map_add(&defined, *node);
    return defined;
}

typedef struct {
    NodeMap seen; /* At first, what the region defines. */
    Nodes found;
} Captures;

static void note_definition(Node *node, void *seen) {
    node_map_add(seen, node);
    if (node->op == OP_SCAN)
        FOR_EACH (argument, node->regions[0]->arguments)
            node_map_add(seen, *argument);
}

static void note_capture(Node **use, void *context) {
    Captures *captures = context;
    if (node_map_add(&captures->seen, *use))
        PUSH(captures->seen.compiler, captures->found, *use);
}

Nodes region_captures(Compiler *c, const Region *region) {
    Captures captures = {region_definitions(c, region)};
    region_visit(region, note_definition, &captures.seen);
    region_visit_uses((Region *)region, note_capture, &captures);
    return captures.found;
}

Node *node_map_apply(const NodeMap *map, Node *node) {
    Node *mapped = node_map_get(map, node);
    return mapped ? mapped : node;
}

void node_map_redirect(Node **use, void *map) {
    *use = node_map_apply(map, *use);
}
