/* Values as an error message shows them. */
#include "frontend/elaborate/elaborator.h"
#include "frontend/elaborate/module.h"
#include "ir/print.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MAX_DESCRIBED_ITEMS = 8, MAX_DESCRIBED_DEPTH = 3 };

const char *describe_type(Elaborator *e, Type type) {
    Text text = {e->c};
    type_print(&text, e->b.entry, &type);
    return text_string(&text);
}

typedef const char *Describer(Elaborator *e, Value value);

static const char *describe_items(Elaborator *e, const List *list, Describer *describe_item) {
    if (list->depth > MAX_DESCRIBED_DEPTH)
        return "...";
    Text text = {e->c};
    for (int i = 0; i < list->count && i < MAX_DESCRIBED_ITEMS; i++)
        text_printf(&text, "%s%s%s%s", i ? ", " : "", list->fields ? list->fields[i] : "",
                    list->fields ? "=" : "", describe_item(e, list->items[i]));
    text_printf(&text, "%s", list->count > MAX_DESCRIBED_ITEMS ? ", ..." : "");
    return text_string(&text);
}

const char *describe_fully(Elaborator *e, Value value) {
    if (value.kind != VALUE_LIST && !is_data_record(value))
        return describe(e, value);
    return string_format(e->c, value.kind == VALUE_LIST ? "[%s]" : "record(%s)",
                         describe_items(e, value.list, describe_fully));
}

static const char *describe_dim(Elaborator *e, Dim dim) {
    const Bound *bound = &e->b.entry->bounds.items[dim.bound - 1];
    if (dim.size == bound->limit)
        return bound->name;
    return string_format(e->c, "%" PRId64 "*%s", dim.size / bound->limit, bound->name);
}

static const char *describe_float(Elaborator *e, double number) {
    if (isnan(number))
        return "nan";
    const char *text = string_format(e->c, "%.9g", number);
    return strpbrk(text, ".en") ? text : string_format(e->c, "%s.0", text);
}

const char *describe(Elaborator *e, Value value) {
    switch (value.kind) {
    case VALUE_UNBOUND:
    case VALUE_INVALID: return "no value";
    case VALUE_NONE: return "none";
    case VALUE_BOOL: return value.i ? "true" : "false";
    case VALUE_INT: return string_format(e->c, "%" PRId64, value.i);
    case VALUE_FLOAT: return describe_float(e, value.f);
    case VALUE_STRING: return string_format(e->c, "\"%s\"", value.text);
    case VALUE_DIM: return describe_dim(e, value.dim);
    case VALUE_TENSOR:
    case VALUE_STATE: return describe_type(e, numeric_type(value));
    case VALUE_LIST: return string_format(e->c, "[%s]", describe_items(e, value.list, describe));
    case VALUE_RECORD: return is_distribution(value) ? "a distribution" : "a record";
    case VALUE_SLICE: return "a slice";
    case VALUE_ELLIPSIS: return "...";
    case VALUE_DTYPE: return dtype_name(value.dtype);
    case VALUE_TYPE: return string_format(e->c, "the type %s", describe_type(e, *value.type));
    case VALUE_FUNCTION:
        return string_format(e->c, "the function %s", value.closure->function->name);
    case VALUE_LAYER: return string_format(e->c, "the layer %s", value.closure->function->name);
    case VALUE_BLUEPRINT: return "a module that is not declared";
    case VALUE_MODULE:
        return string_format(e->c, "the %s %s", value.module->is_optimizer ? "optimizer" : "module",
                             value.module->name);
    }
    return "";
}
