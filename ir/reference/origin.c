#include "ir/reference/origin.h"

#include "ir/print.h"

#include <inttypes.h>
#include <math.h>

enum { NO_ELEMENT = -1 };

/* The first NaN, or failing that the first infinity. */
static int64_t worst_element(const Array *array) {
    int64_t worst = NO_ELEMENT;
    bool is_dense = array_is_row_major(array);
    for (int64_t i = 0, elements = array_elements(array); i < elements; i++) {
        double x = is_dense ? array->data[i].f : array_element(array, i)->f;
        if (isnan(x))
            return i;
        if (isinf(x) && worst == NO_ELEMENT)
            worst = i;
    }
    return worst;
}

/* Of what went into one element of the node's result. NaN if any of that is. */
static Extremes operand_extremes(const Node *node, int index, const Array *operand,
                                 int64_t element) {
    bool is_alone = op_is(node->op, ELEMENTWISE);
    int64_t end = is_alone ? element + 1 : array_elements(operand);
    Extremes extremes = {INFINITY, -INFINITY};
    for (int64_t i = is_alone ? element : 0; i < end; i++) {
        double x = scalar_cast(*array_element(operand, i), node->inputs[index]->type.dtype, F32).f;
        if (isnan(x))
            return (Extremes){x, x};
        extremes = (Extremes){fmin(extremes.least, x), fmax(extremes.most, x)};
    }
    return extremes;
}

static Origin first_origin(const Origin *origins, int count) {
    for (int i = 0; i < count; i++)
        if (origins[i].node)
            return origins[i];
    return (Origin){0};
}

Origin origin_of(const Node *node, const Array *result, const Array *operands,
                 const Origin *origins) {
    /* A test for finiteness is a bool, and keeps the origin of what it tests. */
    if (!is_float(node->type.dtype) || op_is(node->op, VIEW)) {
        bool is_clean =
            is_float(node->type.dtype) && origins[0].node && worst_element(result) == NO_ELEMENT;
        return is_clean ? (Origin){0} : first_origin(origins, node->input_count);
    }
    int64_t element = worst_element(result);
    if (element == NO_ELEMENT)
        return (Origin){0};
    Origin origin = {node, element, array_element(result, element)->f};
    bool is_meant = node->op == OP_TABLE || (node->op == OP_CONST && isinf(node->attrs.value.f));
    for (int i = 0; i < node->input_count; i++) {
        Extremes extremes = operand_extremes(node, i, &operands[i], element);
        if (i < MAX_SCALAR_OPERANDS)
            origin.operands[i] = extremes;
        bool is_passed_over = node->op == OP_WHERE && (i == 1) != (origin.operands[0].most != 0);
        if (is_passed_over || (isfinite(extremes.least) && isfinite(extremes.most)))
            continue;
        if (origins[i].node)
            return origins[i];
        is_meant = true;
    }
    return is_meant && isinf(origin.value) ? (Origin){0} : origin;
}

static double without_nan_sign(double x) {
    return isnan(x) ? fabs(x) : x;
}

static void describe_event(Text *out, const Entry *entry, const Origin *origin) {
    const Node *node = origin->node;
    if (node->op == OP_INPUT)
        text_printf(out, "the input %s holds", entry->inputs.items[node->attrs.index].name);
    else if (node->op == OP_READ)
        text_printf(out, "the state %s holds", node->attrs.state->name);
    else
        text_printf(out, "%s gives", op_name(node->op));
    text_printf(out, " %g in the %s pass, at element %" PRId64 " of ",
                without_nan_sign(origin->value), node->backward ? "backward" : "forward",
                origin->element);
    type_print(out, entry, &node->type);
}

static void describe_operands(Text *out, const Entry *entry, const Origin *origin) {
    const Node *node = origin->node;
    for (int i = 0; i < node->input_count && i < MAX_SCALAR_OPERANDS; i++) {
        Extremes extremes = origin->operands[i];
        text_printf(out, "note: operand %d of %s is ", i + 1, op_name(node->op));
        type_print(out, entry, &node->inputs[i]->type);
        if (op_is(node->op, ELEMENTWISE))
            text_printf(out, ", and holds %.9g there\n", without_nan_sign(extremes.most));
        else
            text_printf(out, ", from %.9g to %.9g\n", extremes.least, extremes.most);
    }
}

typedef struct {
    const Span *span;
    const char *message;
} Diagnostic;

static void raise_diagnostic(Compiler *c, void *context) {
    const Diagnostic *diagnostic = context;
    fail_at(c, diagnostic->span, "%s", diagnostic->message);
}

const char *origin_report(Compiler *c, const Entry *entry, const Origin *origin,
                          const char *destination) {
    const Span *span = origin->node->span;
    Text message = {c}, report = {c};
    describe_event(&message, entry, origin);
    const char *earlier_error = c->error;
    compiler_try(c, raise_diagnostic, &(Diagnostic){span, text_string(&message)});
    text_printf(&report, "%s", c->error);
    c->error = earlier_error;
    for (; span && span->source->is_library; span = span->caller)
        if (span->function)
            text_printf(&report, "note: within the library's %s, at %s:%d\n", span->function,
                        span->source->path, span->line);
    describe_operands(&report, entry, origin);
    text_printf(&report, "note: from there it reaches %s\n", destination);
    return text_string(&report);
}
