#include "frontend/elaborate/advice.h"
#include "frontend/elaborate/elaborator.h"

static void check_defines(Elaborator *e) {
    for (int i = 0; i < e->options->define_count; i++) {
        const char *name = intern(&e->names, e->options->defines[i].name);
        if (table_get(&e->used_defines, name))
            continue;
        Advice advice = {name};
        advice_consider_scope(&advice, e->globals);
        fail_at(e->c, NULL, "-D %s: %s has no const of that name%s", name,
                e->sources.items[0]->path, advice.best == name ? "" : advice_text(e->c, &advice));
    }
}

static void elaborate(Elaborator *e, const char *path) {
    Compiler *c = e->c;
    Entry *init = NEW(c, Entry);
    *init = (Entry){.name = "init", .body = NEW(c, Region)};
    e->program = NEW(c, Program);
    e->program->init = init;
    begin_graph(e, init);
    e->random.purpose = intern(&e->names, "");
    add_state(e, "polc.seed", (Type){I64}, STATE_SEED);
    e->library = scope_new(e, NULL);
    e->globals = scope_new(e, e->library);
    import_library(e);
    import_file(e, path);
    check_defines(e);
    FOR_EACH (function, e->entries)
        elaborate_entry(e, *function);
    if (!e->entries.count)
        fail_at(c, &(Span){e->sources.items[0], 1, 1},
                "this model has no entry; declare one, as in `entry act(obs: f32[1, 4]) { ... }`");
}

Program *frontend_compile(Compiler *c, const char *path, const FrontendOptions *options,
                          Sources *out_sources) {
    Elaborator e = {c, options, {c}};
    elaborate(&e, path);
    if (e.counts.uneven.count || e.counts.conditional.count) {
        /* Only now is it known which params need a step count of their own. */
        FrontendOptions again = *options;
        again.sources = e.sources;
        e = (Elaborator){c, &again, e.names, .counts = e.counts};
        elaborate(&e, path);
    }
    if (options->guard)
        guard_entries(c, e.program);
    *out_sources = e.sources;
    return e.program;
}
