#include "ir/print.h"

#include "base/numbers.h"

#include <inttypes.h>

enum { MAX_PRINTED_ELEMENTS = 8 };

typedef struct {
    Text *out;
    const Entry *entry;
    int *numbers; /* By id: 1 + the value's number, counted in the order of printing. */
    int value_count;
} Printer;

static const char *separator(int position) {
    return position ? ", " : "";
}

void type_print(Text *out, const Entry *entry, const Type *type) {
    text_printf(out, "%s[", dtype_name(type->dtype));
    for (int axis = 0; axis < type->shape.rank; axis++) {
        Dim dim = type->shape.dims[axis];
        text_printf(out, "%s", separator(axis));
        if (!dim.bound || !entry) {
            text_printf(out, "%" PRId64, dim.size);
            continue;
        }
        const Bound *bound = &entry->bounds.items[dim.bound - 1];
        if (dim.size != bound->limit)
            text_printf(out, "%" PRId64 "*", dim.size / bound->limit);
        text_printf(out, "%s", bound->name);
    }
    text_printf(out, "]");
}

static void print_value(Printer *p, const Node *node) {
    if (!p->numbers[node->id])
        p->numbers[node->id] = ++p->value_count;
    text_printf(p->out, "%%%d", p->numbers[node->id] - 1);
}

static void print_values(Printer *p, Node *const *nodes, int count) {
    for (int i = 0; i < count; i++) {
        text_printf(p->out, i ? ", " : " ");
        print_value(p, nodes[i]);
    }
}

static void print_scalar(Text *out, Dtype dtype, Scalar value) {
    if (is_float(dtype))
        text_printf(out, " %.9g", value.f);
    else if (dtype == BOOL)
        text_printf(out, value.i ? " true" : " false");
    else
        text_printf(out, " %" PRId64, value.i);
}

static void print_table(Text *out, const Node *node) {
    int64_t elements = shape_elements(&node->type.shape);
    for (int64_t i = 0; i < min_i64(elements, MAX_PRINTED_ELEMENTS); i++)
        print_scalar(out, node->type.dtype, node->attrs.table[i]);
    if (elements > MAX_PRINTED_ELEMENTS)
        text_printf(out, " ...");
}

static const char *fault_name(int fault) {
    static const char *const names[FAULT_COUNT] = {[FAULT_INDEX] = "index",
                                                   [FAULT_NOT_FINITE] = "not_finite",
                                                   [FAULT_ASSERTION] = "assertion"};
    return names[fault];
}

static void print_call_word(const Printer *p, int word) {
    if (word >= CALL_BOUNDS)
        text_printf(p->out, " %s", p->entry->bounds.items[word - CALL_BOUNDS].name);
    else if (word >= CALL_RANK)
        text_printf(p->out, word == CALL_RANK ? " rank" : " rank_count");
    else
        text_printf(p->out, " fault=%s", fault_name(word - CALL_FAULTS));
}

static void print_axes(Text *out, unsigned axes) {
    text_printf(out, " axes=");
    for (int axis = 0; axes >> axis; axis++)
        if (axes >> axis & 1)
            text_printf(out, "%d%s", axis, axes >> (axis + 1) ? "," : "");
}

static void print_attrs(const Printer *p, const Node *node) {
    Text *out = p->out;
    const Attrs *attrs = &node->attrs;
    switch (node->op) {
    case OP_CONST: print_scalar(out, node->type.dtype, attrs->value); break;
    case OP_TABLE: print_table(out, node); break;
    case OP_INPUT: text_printf(out, " %s", p->entry->inputs.items[attrs->index].name); break;
    case OP_CALL_WORD: print_call_word(p, attrs->index); break;
    case OP_PERMUTE:
        for (int axis = 0; axis < node->type.shape.rank; axis++)
            text_printf(out, "%s%d", axis ? "," : " order=", attrs->order[axis]);
        break;
    case OP_SLICE:
        text_printf(out, " axis=%d start=%" PRId64, attrs->axis, attrs->start);
        if (attrs->step != 1)
            text_printf(out, " step=%" PRId64, attrs->step);
        break;
    case OP_WINDOW:
    case OP_FOLD: text_printf(out, " axis=%d step=%" PRId64, attrs->axis, attrs->step); break;
    case OP_CONCAT:
    case OP_GATHER: text_printf(out, " axis=%d", attrs->axis); break;
    case OP_SCATTER:
        if (attrs->combine != REPLACE)
            text_printf(out, " %s", op_name(attrs->combine));
        text_printf(out, " axis=%d", attrs->axis);
        break;
    case OP_REDUCE:
        text_printf(out, " %s", op_name(attrs->combine));
        print_axes(out, attrs->axes);
        break;
    case OP_PREFIX:
        text_printf(out, " %s axis=%d%s", op_name(attrs->combine), attrs->axis,
                    attrs->reverse ? " reverse" : "");
        break;
    case OP_ARGSORT:
    case OP_SELECT:
    case OP_SHUFFLE:
        text_printf(out, " axis=%d%s", attrs->axis, attrs->reverse ? " reverse" : "");
        break;
    case OP_READ: text_printf(out, " %s", attrs->state->name); break;
    case OP_WRITE: text_printf(out, " to %s", attrs->state->name); break;
    case OP_WRITE_AT: text_printf(out, " to %s axis=%d", attrs->state->name, attrs->axis); break;
    case OP_REQUIRE: text_printf(out, " fault=%s", fault_name(attrs->index)); break;
    case OP_RESULT: text_printf(out, " index=%d", attrs->index); break;
    case OP_SCAN:
        text_printf(out, " count=%" PRId64 " carries=%d%s%s", attrs->count, attrs->carry_count,
                    attrs->reverse ? " reverse" : "", attrs->recomputes ? " recomputes" : "");
        break;
    default: break;
    }
}

static void print_region(Printer *p, const Region *region, int indent);

static void print_node(Printer *p, const Node *node, int indent) {
    bool is_used = !op_is(node->op, EFFECT) || node->op == OP_RANK_SUM;
    text_printf(p->out, "%*s", indent, "");
    if (is_used) {
        print_value(p, node);
        text_printf(p->out, " = ");
    }
    text_printf(p->out, "%s", op_name(node->op));
    print_values(p, node->inputs, node->input_count);
    print_attrs(p, node);
    if (is_used && !op_is(node->op, TUPLE)) {
        text_printf(p->out, " : ");
        type_print(p->out, p->entry, &node->type);
    }
    for (int i = 0; i < node_region_count(node); i++) {
        text_printf(p->out, i ? " else" : "");
        print_region(p, node->regions[i], indent);
    }
    text_printf(p->out, "\n");
}

static void print_region(Printer *p, const Region *region, int indent) {
    for (int i = 0; i < region->arguments.count; i++) {
        text_printf(p->out, i ? ", " : " (");
        print_value(p, region->arguments.items[i]);
        text_printf(p->out, ": ");
        type_print(p->out, p->entry, &region->arguments.items[i]->type);
    }
    text_printf(p->out, region->arguments.count ? ") {\n" : " {\n");
    FOR_EACH (node, region->nodes)
        print_node(p, *node, indent + 2);
    if (region->results.count) {
        text_printf(p->out, "%*s%s", indent + 2, "", indent ? "yield" : "return");
        print_values(p, region->results.items, region->results.count);
        text_printf(p->out, "\n");
    }
    text_printf(p->out, "%*s}", indent, "");
}

static void print_ports(Text *out, const Entry *entry, const Port *ports, int count) {
    text_printf(out, "(");
    for (int i = 0; i < count; i++) {
        text_printf(out, "%s%s: ", separator(i), ports[i].name);
        type_print(out, entry, &ports[i].type);
        if (ports[i].index_limit)
            text_printf(out, " < %" PRId64, ports[i].index_limit);
    }
    text_printf(out, ")");
}

static void print_body(Text *out, const Entry *entry) {
    Printer p = {out, entry, NEW_ARRAY(out->compiler, int, entry->id_count)};
    print_region(&p, entry->body, 0);
    text_printf(out, "\n");
}

void entry_print(Text *out, const Entry *entry) {
    text_printf(out, "entry %s", entry->name);
    print_ports(out, entry, entry->inputs.items, entry->inputs.count);
    if (entry->outputs.count) {
        text_printf(out, " -> ");
        print_ports(out, entry, entry->outputs.items, entry->outputs.count);
    }
    FOR_EACH (bound, entry->bounds)
        text_printf(out, " %s <= %" PRId64, bound->name, bound->limit);
    print_body(out, entry);
}

void program_print(Text *out, const Program *program) {
    FOR_EACH (state, program->states) {
        text_printf(out, "state %s: ", (*state)->name);
        type_print(out, NULL, &(*state)->type);
        text_printf(out, "\n");
    }
    if (program->init) {
        text_printf(out, "\ninit");
        print_body(out, program->init);
    }
    FOR_EACH (entry, program->entries) {
        text_printf(out, "\n");
        entry_print(out, *entry);
    }
}
