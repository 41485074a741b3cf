/* Gives each unit its level: as early as its sources allow, and then as late as it takes to join
 * the tile of a user, so that what passes between them never leaves that tile. */
#include "passes/plan/depend.h"

#include <limits.h>

static void place_after_sources(const Units *units, Unit *unit) {
    FOR_EACH (edge, unit->before) {
        int earliest = units->items[edge->unit].level + edge->needs_barrier;
        if (earliest > unit->level)
            unit->level = earliest;
    }
}

static void place_all_after_sources(const Units *units) {
    for (int i = 0; i < units->count; i++)
        place_after_sources(units, &units->items[i]);
}

/* The stage that a unit would be in if barriers after small units were free, as prologues make
 * them. `work` includes that of its sources in the same stage. */
typedef struct {
    int stage;
    int64_t work;
} Prospect;

static Prospect *find_prospects(Planner *p, const Units *units) {
    Prospect *prospects = NEW_ARRAY(p->compiler, Prospect, units->count);
    for (int i = 0; i < units->count; i++) {
        const Unit *unit = &units->items[i];
        Prospect *own = &prospects[i];
        FOR_EACH (edge, unit->before) {
            Prospect source = prospects[edge->unit];
            if (edge->needs_barrier && source.work > p->schedule->prologue_work)
                source = (Prospect){source.stage + 1};
            if (source.stage > own->stage ||
                (source.stage == own->stage && source.work > own->work))
                *own = source;
        }
        bool is_repeatable = unit->step->kind == STEP_KERNEL;
        FOR_EACH (touch, unit->touches)
            is_repeatable &= !(touch->writes && touch->buffer->is_mutable);
        own->work += is_repeatable ? unit->work : p->schedule->prologue_work + 1;
    }
    return prospects;
}

/* A large unit that need not wait for a small one still waits beside those that do, so that the
 * stages before them hold only what a prologue can repeat. */
static void gather_large_units(Planner *p, const Units *units) {
    const Prospect *prospects = find_prospects(p, units);
    Indices *stages = NEW_ARRAY(p->compiler, Indices, units->count);
    for (int i = 0; i < units->count; i++)
        PUSH(p->compiler, stages[prospects[i].stage], i);
    for (const Indices *stage = stages; stage < stages + units->count; stage++) {
        int level = 0;
        FOR_EACH (index, *stage) {
            Unit *unit = &units->items[*index];
            place_after_sources(units, unit);
            if (prospects[*index].work > p->schedule->prologue_work && unit->level > level)
                level = unit->level;
        }
        FOR_EACH (index, *stage) {
            Unit *unit = &units->items[*index];
            if (prospects[*index].work > p->schedule->prologue_work && unit->rows > 1)
                unit->level = level;
            place_after_sources(units, unit);
        }
    }
}

/* A unit trails if all that waits for it does so within its tile, and trails too. An output that
 * is computed on the side does. It can follow its sources to any level, so it holds none back. */
static void join_users(const Planner *p, const Units *units) {
    bool *trails = NEW_ARRAY(p->compiler, bool, units->count);
    for (int i = units->count - 1; i >= 0; i--) {
        Unit *unit = &units->items[i];
        int latest = INT_MAX, joining = INT_MAX;
        FOR_EACH (edge, unit->after) {
            int level = units->items[edge->unit].level - edge->needs_barrier;
            if (trails[edge->unit] && !edge->needs_barrier && level == unit->level)
                continue;
            if (level < latest)
                latest = level;
            if (!edge->needs_barrier && level < joining)
                joining = level;
        }
        trails[i] = latest == INT_MAX;
        /* Units that are not cut would queue up on one worker, and make a prologue longer. */
        bool may_wait = !p->schedule->prologue_work || unit->rows > 1;
        if (joining == latest && latest != INT_MAX && may_wait)
            unit->level = latest;
    }
}

void assign_levels(Planner *p, const Units *units, Phase phase) {
    if (p->schedule->prologue_work > 0 && phase == AFTER_FUSION)
        gather_large_units(p, units);
    place_all_after_sources(units);
    join_users(p, units);
    place_all_after_sources(units);
}
