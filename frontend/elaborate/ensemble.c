/* Ensembles: one member's code and state, mapped over all of them. */
#include "frontend/elaborate/mapping.h"
#include "frontend/elaborate/path.h"
#include "frontend/elaborate/view.h"

#include <string.h>

bool is_ensemble(Value value) {
    return value.kind == VALUE_MODULE && value.module->kind == MODULE_ENSEMBLE;
}

void add_mapped_state(Elaborator *e, Ensemble *ensemble, MappedState mapped) {
    spend(e, 1);
    PUSH(e->c, ensemble->states, mapped);
    table_set(e->c, &ensemble->wholes, mapped.member, mapped.whole);
}

static Value outside_view(Elaborator *e, Value part, void *context) {
    const Module *module = context;
    if (has_items(part))
        return map_items(e, part, outside_view, context);
    if (state_behind(part) && table_get(&module->ensemble->wholes, state_behind(part))) {
        part = unload(e, part);
        part.state = table_get(&module->ensemble->wholes, part.state);
    }
    if (part.kind != VALUE_MODULE && part.kind != VALUE_FUNCTION)
        return part;
    Module view = {MODULE_ENSEMBLE, module->name, .inner = part, .ensemble = module->ensemble};
    if (part.kind == VALUE_MODULE) {
        view.name = part.module->name;
        view.is_optimizer = part.module->is_optimizer;
    }
    return module_value(e, view);
}

Value ensemble_part(Elaborator *e, const Module *module, Value part) {
    return outside_view(e, part, (void *)module);
}

Value instantiate_ensemble(Elaborator *e, const Blueprint *blueprint, const char *name) {
    Mapping m = {blueprint->ensemble};
    States stand_ins = {0}, *outer_states = e->member_states;
    begin_mapping(e, &m);
    e->member_states = &stand_ins;
    Value member = instantiate(e, blueprint->inner, name);
    e->member_states = outer_states;
    FOR_EACH (stand_in, stand_ins) {
        Type type = (*stand_in)->type;
        e->b.span = (*stand_in)->span;
        type.shape = builder_insert_axis(&e->b, type.shape, 0, m.ensemble.count);
        const State *whole = add_state(e, (*stand_in)->name, type, (*stand_in)->role);
        add_mapped_state(e, &m.ensemble, (MappedState){*stand_in, whole});
    }
    end_mapping(e, &m);
    FOR_EACH (node, m.region->nodes)
        node_map_add(&e->retired, *node);
    const Ensemble *ensemble = COPY_ARRAY(e->c, &m.ensemble, 1);
    return module_value(e, (Module){MODULE_ENSEMBLE, name, .inner = member, .ensemble = ensemble});
}

Value ensemble_member(Elaborator *e, const Module *module, Value index) {
    Table targets = {0};
    FOR_EACH (mapped, module->ensemble->states)
        table_set(e->c, &targets, mapped->member,
                  add_view(e, mapped->member, (View){mapped->whole, index}));
    return with_states(e, module->inner, targets);
}

Value call_ensemble(Elaborator *e, const Module *module, Arguments arguments) {
    Mapping m = {*module->ensemble};
    Arguments passed = {0};
    FOR_EACH (argument, arguments) {
        if (argument->name && strcmp(argument->name, "in_dim") == 0)
            m.ensemble.in_dim = argument->value;
        else if (argument->name && strcmp(argument->name, "out_dim") == 0)
            m.ensemble.out_dim = argument->value;
        else
            PUSH(e->c, passed, *argument);
    }
    return call_mapped(e, &m, module->inner, passed);
}
