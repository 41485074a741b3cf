#include "frontend/elaborate/library_call.h"

#include "base/json.h"

#include <math.h>

enum { LONGEST_LIST = 2 * MAX_RANK };

/* False if it is not made of numbers, strings and short lists. */
static bool put_plain(Json *json, Value value) {
    switch (value.kind) {
    case VALUE_NONE: json_put_string(json, NULL, NULL); return true;
    case VALUE_BOOL: json_put_bool(json, NULL, value.i); return true;
    case VALUE_INT: json_put_int(json, NULL, value.i); return true;
    case VALUE_FLOAT: json_put_number(json, NULL, value.f); return isfinite(value.f);
    case VALUE_STRING: json_put_string(json, NULL, value.text); return true;
    case VALUE_LIST: break;
    default: return false;
    }
    json_open(json, NULL, '[');
    for (int i = 0; i < value.list->count; i++)
        if (value.list->weight > LONGEST_LIST || !put_plain(json, value.list->items[i]))
            return false;
    json_close(json, ']');
    return true;
}

LibraryCall *begin_library_call(Elaborator *e, const Function *function, const Scope *scope) {
    if (!e->options->notes_library_calls || scope->parent != e->library || function->name[0] == '_')
        return NULL;
    LibraryCall *call = NEW(e->c, LibraryCall);
    call->function = function->name;
    FOR_EACH (variable, scope->variables) {
        Value value = (*variable)->value;
        CallArgument argument = {(*variable)->name};
        Json json = {{e->c}};
        if (value.kind == VALUE_TENSOR)
            argument.tensor = value.node;
        else if (put_plain(&json, value))
            argument.json = text_string(&json.text);
        else
            return NULL;
        PUSH(e->c, call->arguments, argument);
    }
    return call;
}

void end_library_call(Elaborator *e, LibraryCall *call, Value result) {
    if (!call || result.kind != VALUE_TENSOR)
        return;
    call->result = result.node;
    PUSH(e->c, e->b.entry->library_calls, call);
}
