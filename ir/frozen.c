#include "ir/frozen.h"

#include "base/json.h"
#include "ir/node_map.h"
#include "ir/scalar.h"

#include <string.h>

static bool names_a_port(const Port *ports, int count, const char *name) {
    for (int i = 0; i < count; i++)
        if (strcmp(ports[i].name, name) == 0)
            return true;
    return false;
}

const char *frozen_output_name(Compiler *c, const Entry *entry, int index) {
    const char *name = entry->outputs.items[index].name;
    for (bool is_own = true;
         names_a_port(entry->inputs.items, entry->inputs.count, name) ||
         (!is_own && names_a_port(entry->outputs.items, entry->outputs.count, name));
         is_own = false)
        name = string_format(c, "%s_out", name);
    return name;
}

static void put_elements(Json *json, Dtype dtype, const Scalar *elements, int64_t count) {
    char *digits = NEW_ARRAY(json->text.compiler, char, 2 * count * dtype_bytes(dtype) + 1);
    char *next = digits;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = scalar_bits(elements[i], dtype);
        for (int byte = 0; byte < dtype_bytes(dtype); byte++, bits >>= 8) {
            *next++ = "0123456789abcdef"[bits >> 4 & 15];
            *next++ = "0123456789abcdef"[bits & 15];
        }
    }
    json_put_string(json, "elements", digits);
}

static void put_type(Json *json, const Type *type) {
    json_put_string(json, "dtype", dtype_name(type->dtype));
    json_open(json, "dims", '[');
    for (int axis = 0; axis < type->shape.rank; axis++) {
        json_open(json, NULL, '[');
        json_put_int(json, NULL, type->shape.dims[axis].size);
        json_put_int(json, NULL, type->shape.dims[axis].bound);
        json_close(json, ']');
    }
    json_close(json, ']');
}

static void put_ids(Json *json, const char *key, Node *const *nodes, int count) {
    json_open(json, key, '[');
    for (int i = 0; i < count; i++)
        json_put_int(json, NULL, nodes[i]->id);
    json_close(json, ']');
}

static void put_number(Json *json, const char *key, int64_t value) {
    if (value)
        json_put_int(json, key, value);
}

/* Those that are zero are left out. The index of a read is its state's, and of a word its bound's.
 */
static void put_attrs(Json *json, const Node *node) {
    const Attrs *attrs = &node->attrs;
    int index = attrs->index - (node->op == OP_CALL_WORD ? CALL_BOUNDS : 0);
    put_number(json, "index", node->op == OP_READ ? attrs->state->index : index);
    put_number(json, "axis", attrs->axis);
    put_number(json, "axes", attrs->axes);
    put_number(json, "start", attrs->start);
    put_number(json, "step", attrs->step);
    put_number(json, "count", attrs->count);
    put_number(json, "carry_count", attrs->carry_count);
    put_number(json, "reverse", attrs->reverse);
    if (attrs->combine)
        json_put_string(json, "combine", op_name(attrs->combine));
    if (node->op != OP_PERMUTE)
        return;
    json_open(json, "order", '[');
    for (int axis = 0; axis < node->type.shape.rank; axis++)
        json_put_int(json, NULL, attrs->order[axis]);
    json_close(json, ']');
}

static void put_region(Json *json, const char *key, const Region *region);

static void put_nodes(Json *json, const char *key, const Nodes *nodes) {
    json_open(json, key, '[');
    FOR_EACH (item, *nodes) {
        const Node *node = *item;
        json_open(json, NULL, '{');
        json_put_int(json, "id", node->id);
        json_put_string(json, "op", op_name(node->op));
        put_type(json, &node->type);
        put_ids(json, "inputs", node->inputs, node->input_count);
        if (node->op == OP_CONST)
            put_elements(json, node->type.dtype, &node->attrs.value, 1);
        json_open(json, "attrs", '{');
        put_attrs(json, node);
        json_close(json, '}');
        json_open(json, "regions", '[');
        for (int i = 0; i < node_region_count(node); i++)
            put_region(json, NULL, node->regions[i]);
        json_close(json, ']');
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_region(Json *json, const char *key, const Region *region) {
    json_open(json, key, '{');
    put_nodes(json, "arguments", &region->arguments);
    put_nodes(json, "nodes", &region->nodes);
    put_ids(json, "results", region->results.items, region->results.count);
    json_close(json, '}');
}

static void open_tensor(Json *json, const char *name, const Type *type) {
    json_open(json, NULL, '{');
    json_put_string(json, "name", name);
    put_type(json, type);
}

static void put_ports(Json *json, const Entry *entry) {
    json_open(json, "bounds", '[');
    FOR_EACH (bound, entry->bounds) {
        json_open(json, NULL, '{');
        json_put_string(json, "name", bound->name);
        json_put_int(json, "limit", bound->limit);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_open(json, "inputs", '[');
    FOR_EACH (port, entry->inputs) {
        open_tensor(json, port->name, &port->type);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_open(json, "outputs", '[');
    for (int i = 0; i < entry->outputs.count; i++) {
        open_tensor(json, frozen_output_name(json->text.compiler, entry, i),
                    &entry->outputs.items[i].type);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void note_present(Node *node, void *present) {
    node_map_add(present, node);
    for (int i = 0; i < node_region_count(node); i++)
        FOR_EACH (argument, node->regions[i]->arguments)
            node_map_add(present, *argument);
}

static bool still_holds(const LibraryCall *call, const NodeMap *present) {
    FOR_EACH (argument, call->arguments)
        if (argument->tensor && !node_map_has(present, argument->tensor))
            return false;
    return node_map_has(present, call->result);
}

static void put_call(Json *json, const LibraryCall *call) {
    json_open(json, NULL, '{');
    json_put_string(json, "function", call->function);
    json_put_int(json, "result", call->result->id);
    json_open(json, "tensors", '{');
    FOR_EACH (argument, call->arguments)
        if (argument->tensor)
            json_put_int(json, argument->name, argument->tensor->id);
    json_close(json, '}');
    json_open(json, "others", '{');
    FOR_EACH (argument, call->arguments)
        if (argument->json)
            json_put_string(json, argument->name, argument->json);
    json_close(json, '}');
    json_close(json, '}');
}

static void put_calls(Json *json, const Entry *entry) {
    NodeMap present = {json->text.compiler};
    region_visit(entry->body, note_present, &present);
    json_open(json, "calls", '[');
    FOR_EACH (call, entry->library_calls)
        if (still_holds(*call, &present))
            put_call(json, *call);
    json_close(json, ']');
}

const char *frozen_json(Compiler *c, const Frozen *frozen) {
    Json json = {{c}};
    json_open(&json, NULL, '{');
    json_put_string(&json, "name", frozen->entry->name);
    put_ports(&json, frozen->entry);
    json_open(&json, "states", '[');
    FOR_EACH (item, frozen->program->states) {
        const State *state = *item;
        open_tensor(&json, state->name, &state->type);
        put_elements(&json, state->type.dtype, frozen->values.items[state->index],
                     shape_elements(&state->type.shape));
        json_close(&json, '}');
    }
    json_close(&json, ']');
    put_region(&json, "body", frozen->entry->body);
    put_calls(&json, frozen->entry);
    json_close(&json, '}');
    return text_string(&json.text);
}
