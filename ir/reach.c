/* Walks from a value back to what it depends on, noting the edges; following those forwards again
 * from some of the nodes found gives the paths between the two. */
#include "ir/reach.h"

typedef struct Vertex Vertex;
typedef VEC(Vertex *) Vertices;

struct Vertex {
    Node *node;
    Vertices users;
};

typedef struct {
    Compiler *compiler;
    NodeMap vertices;
    Vertices found;
    /* The scan of each argument, for those entered through a result. The arguments of a scan
     * around the value itself are where the walk ends. */
    NodeMap scans;
} Walk;

static void depend(Walk *w, Vertex *user, Node *node) {
    if (!is_float(node->type.dtype))
        return;
    Vertex *vertex = node_map_get(&w->vertices, node);
    if (!vertex) {
        vertex = NEW(w->compiler, Vertex);
        vertex->node = node;
        node_map_set(&w->vertices, node, vertex);
        PUSH(w->compiler, w->found, vertex);
    }
    if (user)
        PUSH(w->compiler, vertex->users, user);
}

static void follow_argument(Walk *w, Vertex *vertex) {
    const Node *scan = node_map_get(&w->scans, vertex->node);
    if (!scan)
        return;
    int position = vertex->node->attrs.index - 1;
    depend(w, vertex, scan->inputs[position]);
    if (position < scan->attrs.carry_count)
        depend(w, vertex, scan->regions[0]->results.items[position]);
}

static void follow_result(Walk *w, Vertex *vertex) {
    Node *tuple = vertex->node->inputs[0];
    if (tuple->op == OP_GRADIENT)
        depend(w, vertex, tuple->inputs[0]);
    if (tuple->op == OP_SCAN && !node_map_has(&w->scans, tuple->regions[0]->arguments.items[0]))
        FOR_EACH (argument, tuple->regions[0]->arguments)
            node_map_set(&w->scans, *argument, tuple);
    for (int i = 0; i < node_region_count(tuple); i++)
        depend(w, vertex, tuple->regions[i]->results.items[vertex->node->attrs.index]);
}

/* How many of its first inputs a node passes gradient to. */
static int differentiable_inputs(const Node *node) {
    return node->op == OP_DETACH ? 0 : node->op == OP_SLOPE ? 2 : node->input_count;
}

static Walk walk_back(Compiler *c, const Node *value) {
    Walk w = {.compiler = c, .vertices = {c}, .scans = {c}};
    depend(&w, NULL, (Node *)value);
    for (int next = 0; next < w.found.count; next++) {
        Vertex *vertex = w.found.items[next];
        const Node *node = vertex->node;
        if (node->op == OP_ARGUMENT)
            follow_argument(&w, vertex);
        else if (node->op == OP_RESULT)
            follow_result(&w, vertex);
        else
            for (int i = 0; i < differentiable_inputs(node); i++)
                depend(&w, vertex, node->inputs[i]);
    }
    return w;
}

static void check_differentiable(Compiler *c, const Node *tuple) {
    if (tuple->op == OP_SCAN && node_writes_state(tuple))
        fail_at(c, tuple->span,
                "a scan with effects is not differentiable from outside; detach its results");
}

static NodeMap paths_from(Compiler *c, Vertices pending) {
    NodeMap paths = {c};
    while (pending.count) {
        const Vertex *vertex = pending.items[--pending.count];
        Node *node = vertex->node;
        if (!node_map_add(&paths, node))
            continue;
        FOR_EACH (user, vertex->users) {
            Node *next = (*user)->node;
            if (next->op == OP_RESULT && node_map_add(&paths, next->inputs[0]))
                check_differentiable(c, next->inputs[0]);
            PUSH(c, pending, *user);
        }
    }
    return paths;
}

Nodes gradient_sources(Compiler *c, const Node *value) {
    Walk w = walk_back(c, value);
    Nodes sources = {0};
    Vertices params = {0};
    FOR_EACH (vertex, w.found) {
        Node *node = (*vertex)->node;
        PUSH(c, sources, node);
        if (node->op == OP_READ && node->attrs.state->role == STATE_PARAM)
            PUSH(c, params, *vertex);
    }
    paths_from(c, params);
    return sources;
}

static bool reads_target(const Node *gradient, const Node *node) {
    for (int i = 1; node->op == OP_READ && i < gradient->input_count; i++)
        if (gradient->inputs[i]->op == OP_READ &&
            gradient->inputs[i]->attrs.state == node->attrs.state)
            return true;
    return false;
}

NodeMap gradient_paths(Compiler *c, const Node *gradient) {
    Walk w = walk_back(c, gradient->inputs[0]);
    Vertices targets = {0};
    for (int i = 1; i < gradient->input_count; i++)
        if (node_map_has(&w.vertices, gradient->inputs[i]))
            PUSH(c, targets, node_map_get(&w.vertices, gradient->inputs[i]));
    FOR_EACH (vertex, w.found)
        if (reads_target(gradient, (*vertex)->node))
            PUSH(c, targets, *vertex);
    return paths_from(c, targets);
}
