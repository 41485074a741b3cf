/* Builtins on what exists at compile time: lists, records and types. */
#include "frontend/builtins/builtin.h"
#include "frontend/elaborate/module.h"

static Value len(Elaborator *e, const Value *args) {
    if (is_data_record(args[0]) && args[0].list->count)
        return len(e, args[0].list->items);
    if (!is_numeric(args[0]))
        return int_value(items_of(e, args[0])->count);
    Shape shape = numeric_type(args[0]).shape;
    if (!shape.rank)
        FAIL(e, "%s has no length", describe(e, args[0]));
    return dim_value(shape.dims[0]);
}

static Value range(Elaborator *e, const Value *args) {
    bool has_start = args[1].kind != VALUE_NONE;
    int64_t start = has_start ? expect_int(e, args[0], "the start of a range") : 0;
    int64_t stop = expect_int(e, args[has_start], "the end of a range");
    int64_t step = expect_int(e, args[2], "the step of a range");
    if (step == 0)
        FAIL(e, "the step of a range cannot be 0");
    if (((double)stop - (double)start) / (double)step > MAX_LIST_LENGTH)
        FAIL(e, "this range is too long: the limit is %d; scan makes a loop that is not unrolled",
             MAX_LIST_LENGTH);
    Values items = {0};
    for (int64_t i = start; step > 0 ? i < stop : i > stop;) {
        PUSH(e->c, items, int_value(i));
        if (__builtin_add_overflow(i, step, &i))
            break;
    }
    return list_value(e, items.items, items.count);
}

static Value list(Elaborator *e, const Value *args) {
    return (Value){VALUE_LIST, .list = items_of(e, args[0])};
}

static Value record(Elaborator *e, const Value *args) {
    (void)args;
    Arguments given = e->frame->arguments;
    const char **fields = NEW_ARRAY(e->c, const char *, given.count);
    Value *items = NEW_ARRAY(e->c, Value, given.count);
    Table seen = {0};
    for (int i = 0; i < given.count; i++) {
        fields[i] = given.items[i].name;
        items[i] = given.items[i].value;
        if (!fields[i] || table_get(&seen, fields[i]))
            FAIL(e, "each field of a record needs a name of its own, as in record(x=1, y=2)");
        table_set(e->c, &seen, fields[i], fields[i]);
    }
    return record_value(e, fields, items, given.count);
}

static Value updated(Elaborator *e, const Value *args) {
    const List *old = args[0].list, *changes = args[1].list;
    Value *items = COPY_ARRAY(e->c, old->items, old->count);
    for (int i = 0; i < changes->count; i++) {
        get_attribute(e, args[0], changes->fields[i]); /* Fails if there is no such field. */
        items[record_field(args[0], changes->fields[i]) - old->items] = changes->items[i];
    }
    return record_value(e, old->fields, items, old->count);
}

static void splice_items(Elaborator *e, Value value, Values *flat) {
    if (value.kind != VALUE_LIST)
        PUSH(e->c, *flat, value);
    for (int i = 0; value.kind == VALUE_LIST && i < value.list->count; i++)
        splice_items(e, value.list->items[i], flat);
}

static Value flattened(Elaborator *e, const Value *args) {
    Values flat = {0};
    splice_items(e, args[0], &flat);
    return list_value(e, flat.items, flat.count);
}

static Value getattr(Elaborator *e, const Value *args) {
    return get_attribute(e, args[0], expect_string(e, args[1], "the name"));
}

static Value hasattr(Elaborator *e, const Value *args) {
    const char *name = expect_string(e, args[1], "the name");
    if (args[0].kind == VALUE_MODULE)
        return bool_value(module_has_attribute(args[0].module, name));
    return bool_value(args[0].kind == VALUE_RECORD && record_field(args[0], name));
}

static Value kind(Elaborator *e, const Value *args) {
    Value x = args[0];
    const char *name = "other";
    if (is_numeric(x))
        name = is_number(x) ? "number" : x.kind == VALUE_DIM ? "bounded" : "tensor";
    else if (x.kind == VALUE_LIST)
        name = "list";
    else if (is_distribution(x))
        name = "distribution";
    else if (x.kind == VALUE_RECORD)
        name = "record";
    return string_value(e, name);
}

static Value shape(Elaborator *e, const Value *args) {
    Type type = numeric_type(expect_numeric(e, args[0]));
    return shape_value(e, &type.shape);
}

static Value dtype(Elaborator *e, const Value *args) {
    return (Value){VALUE_DTYPE, .dtype = numeric_type(expect_numeric(e, args[0])).dtype};
}

static Value max_size(Elaborator *e, const Value *args) {
    return int_value(expect_dim(e, args[0]).size);
}

static Value sizes(Elaborator *e, const Value *args) {
    Shape flat = expect_shape(e, args[0]);
    return shape_value(e, &flat);
}

static Value axis(Elaborator *e, const Value *args) {
    return int_value(expect_axis(e, args[0], (int)args[1].i));
}

const Builtin core_builtins[] = {
    {"len", len},
    {"range", range},
    {"list", list},
    {"record", record, .convention = TAKES_KEYWORDS},
    {"_updated", updated},
    {"_flattened", flattened},
    {"getattr", getattr},
    {"hasattr", hasattr},
    {"_kind", kind},
    {"shape", shape},
    {"dtype", dtype},
    {"max_size", max_size},
    {"_sizes", sizes},
    {"_axis", axis},
    {NULL},
};
