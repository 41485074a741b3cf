/* Modules: instances of layers, and the ways in which they share state. */
#ifndef POLC_FRONTEND_ELABORATE_MODULE_H
#define POLC_FRONTEND_ELABORATE_MODULE_H

#include "frontend/elaborate/elaborator.h"
#include "ir/vmap.h"

/* State, a module or a list of them, under a name relative to its owner. */
typedef struct {
    const char *key;
    Value value;
} Member;

typedef VEC(Member) Members;

/* Code is elaborated for one member, on stand-ins for its state, and then mapped over all. */
struct Ensemble {
    Dim count;
    Value in_dim, out_dim;
    VEC(MappedState) states;
    Table wholes; /* From each stand-in to the state of all members. */
};

typedef enum {
    MODULE_LAYER,
    MODULE_SEQUENCE,
    MODULE_ENSEMBLE,
    MODULE_PATH, /* The start of the name of some of an optimizer's state, such as opt.actor. */
} ModuleKind;

struct Module {
    ModuleKind kind;
    const char *name;
    bool is_optimizer;
    Scope *scope;    /* Of a layer. */
    Members members; /* What a layer's body declared, or what a path leads to. */
    Value inner;     /* A sequence's list; or one member of an ensemble, or a part of that. */
    const Ensemble *ensemble;
};

typedef enum {
    BLUEPRINT_LAYER,    /* layer, arguments */
    BLUEPRINT_SEQUENCE, /* inner: a list */
    BLUEPRINT_ENSEMBLE, /* inner, ensemble */
    BLUEPRINT_COPY,     /* inner */
    BLUEPRINT_SLOT,     /* inner: an optimizer's state for `param`, of `group` */
} BlueprintKind;

struct Blueprint {
    BlueprintKind kind;
    const Closure *layer;
    Arguments arguments;
    Value inner;
    Ensemble ensemble;
    const State *param;
    int64_t group;
    const Span *span;
    int uses;
};

/* module.c */

/* What follows `owner.` in the name; or NULL. */
const char *name_within(const char *name, const char *owner);
Value module_value(Elaborator *e, Module module);
Value blueprint_value(Elaborator *e, Blueprint blueprint);
Value layer_blueprint(Elaborator *e, const Closure *layer, Arguments arguments);
/* Makes a module of each blueprint in the value, with its state under `name`. */
Value instantiate(Elaborator *e, Value value, const char *name);
bool module_has_attribute(const Module *module, const char *name);
Value module_attribute(Elaborator *e, const Module *module, const char *name);
const List *module_items(Elaborator *e, const Module *module);
/* Notes that the module's code runs, until the caller puts back `e->activity`. */
void enter_module(Elaborator *e, const Module *module, bool hides_parts);
Value call_module(Elaborator *e, Module *module, Arguments arguments);

/* optimizer.c */

Value instantiate_slot(Elaborator *e, const Blueprint *blueprint);
/* The state of an optimizer, or the path, that `key` leads to; unbound if there is neither. */
Value follow_path(Elaborator *e, const Module *module, const char *key);

/* binding.c */

/* A module, state or a list of them, with state not read. */
Value expect_owner(Elaborator *e, Value value);
/* All the state of a module, a param or a list of them, by key. Tied state appears again. */
Members state_of(Elaborator *e, Value value);
/* The same code, with each state that is a key of `targets` replaced by its value there. */
Value with_states(Elaborator *e, Value original, Table targets);
Value copy_module(Elaborator *e, Value original, const char *name);
Value detach_module(Elaborator *e, Value original);

/* ensemble.c */

/* An ensemble, or a part of one. */
bool is_ensemble(Value value);
void add_mapped_state(Elaborator *e, Ensemble *ensemble, MappedState mapped);
Value instantiate_ensemble(Elaborator *e, const Blueprint *blueprint, const char *name);
/* What a part of one member is, seen from outside the ensemble. */
Value ensemble_part(Elaborator *e, const Module *module, Value part);
/* The module of one member, on its slices of the state. */
Value ensemble_member(Elaborator *e, const Module *module, Value index);
Value call_ensemble(Elaborator *e, const Module *module, Arguments arguments);

#endif
