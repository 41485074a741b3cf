/* Makes a stage of each level and a task of each connected part of it. A barrier that only small
 * tasks wait at is dropped: they run on one worker, one after the other. */
#include "passes/plan/depend.h"

#include "base/numbers.h"

/* A task under construction: a set of units, kept as a union-find tree. */
typedef struct {
    int parent, size;
    int64_t rows, work;
    bool is_alone;
    Task *task;
} Group;

typedef struct {
    Group *group, before;
} Change;

typedef struct {
    Planner *planner;
    Units units;
    Group *groups;    /* One for each unit. */
    VEC(Change) undo; /* Of the joins since the last barrier was tried. */
    int first_open;   /* The units of this level and later are not yet in a stage. */
    Indices open;
    Stages stages;
} Scheduler;

static Group *find(const Scheduler *s, int unit) {
    while (s->groups[unit].parent != unit)
        unit = s->groups[unit].parent;
    return &s->groups[unit];
}

/* The smaller tree goes under the larger, which keeps them shallow. */
static Group *join(Scheduler *s, int a, int b) {
    Group *first = find(s, a), *second = find(s, b);
    Group *kept = first->size >= second->size ? first : second,
          *other = kept == first ? second : first;
    PUSH(s->planner->compiler, s->undo, (Change){kept, *kept});
    if (kept != other) {
        PUSH(s->planner->compiler, s->undo, (Change){other, *other});
        other->parent = kept->parent;
        kept->size += other->size;
        kept->rows = gcd(kept->rows, other->rows);
        kept->work += other->work;
        kept->is_alone |= other->is_alone;
    }
    return kept;
}

static void group_level(Scheduler *s, const Indices *level) {
    FOR_EACH (index, *level) {
        const Unit *unit = &s->units.items[*index];
        s->groups[*index] =
            (Group){*index, 1, unit->rows, unit->work, unit->is_alone || unit->stage};
        FOR_EACH (edge, unit->before)
            if (s->units.items[edge->unit].level == unit->level)
                join(s, edge->unit, *index);
        s->undo.count = 0;
    }
}

/* Joins what would wait at the barrier before `level`. False if some is too large. */
static bool join_across_barrier(Scheduler *s, const Indices *level) {
    FOR_EACH (index, *level) {
        const Unit *unit = &s->units.items[*index];
        FOR_EACH (edge, unit->before) {
            int from = s->units.items[edge->unit].level;
            if (from < s->first_open || from == unit->level)
                continue;
            Group *group = join(s, edge->unit, *index);
            group->rows = 1;
            if (group->is_alone || group->work > s->planner->schedule->serial_work)
                return false;
        }
    }
    return true;
}

static bool drop_barrier(Scheduler *s, const Indices *level) {
    s->undo.count = 0;
    if (join_across_barrier(s, level))
        return true;
    for (int i = s->undo.count - 1; i >= 0; i--)
        *s->undo.items[i].group = s->undo.items[i].before;
    return false;
}

static void close_stage(Scheduler *s) {
    Compiler *c = s->planner->compiler;
    Stage *stage = NEW(c, Stage);
    FOR_EACH (index, s->open) {
        const Unit *unit = &s->units.items[*index];
        Group *group = find(s, *index);
        if (unit->stage)
            continue;
        if (!group->task) {
            group->task = task_new(c, group->rows);
            PUSH(c, stage->tasks, group->task);
        }
        PUSH(c, group->task->steps, unit->step);
    }
    if (stage->tasks.count)
        PUSH(c, s->stages, stage);
    FOR_EACH (index, s->open)
        if (s->units.items[*index].stage)
            PUSH(c, s->stages, s->units.items[*index].stage);
    s->open.count = 0;
}

static Stages schedule_units(Planner *p, Units units) {
    Compiler *c = p->compiler;
    Scheduler s = {p, units, NEW_ARRAY(c, Group, units.count)};
    Indices *levels = NEW_ARRAY(c, Indices, units.count);
    for (int i = 0; i < units.count; i++)
        PUSH(c, levels[units.items[i].level], i);
    for (int level = 0; level < units.count; level++) {
        if (!levels[level].count)
            continue;
        group_level(&s, &levels[level]);
        if (!drop_barrier(&s, &levels[level])) {
            close_stage(&s);
            s.first_open = level;
        }
        FOR_EACH (index, levels[level])
            PUSH(c, s.open, *index);
    }
    close_stage(&s);
    return s.stages;
}

static void stage_list(Planner *p, Stages *list) {
    *list = schedule_units(p, analyse_steps(p, unstaged_steps(p, list), AFTER_FUSION));
}

void form_stages(Planner *p) {
    forget_controls(p);
    stage_list(p, &p->plan->prepare);
    stage_list(p, &p->plan->stages);
}

/* Whether no tile of the loop or branch touches what another one writes. */
static bool rows_stay_apart(const Unit *control) {
    FOR_EACH (touch, control->touches)
        if (touch->writes && !touch->period)
            return false;
    return control->rows > 1;
}

void describe_control(Planner *p, Unit *unit, Phase phase) {
    static const StageKind kinds[] = {
        [STEP_LOOP] = STAGE_LOOP, [STEP_IF] = STAGE_IF, [STEP_RANK_SUM] = STAGE_RANK_SUM};
    Compiler *c = p->compiler;
    const Step *step = unit->step;
    Stage *stage = NEW(c, Stage);
    *stage = (Stage){.kind = kinds[step->kind], .control = step->control, .summed = step->summed};
    if (step->kind == STEP_IF)
        PUSH(c, unit->touches, (Touch){step->control.condition.buffer});
    if (step->kind == STEP_RANK_SUM) {
        PUSH(c, unit->touches, (Touch){step->summed, true});
        PUSH(c, unit->touches, (Touch){p->ranks, true});
    }
    if (step->control.pause_every)
        PUSH(c, unit->touches, (Touch){p->pauses, true});

    bool fits_a_task = step->kind != STEP_RANK_SUM && !step->control.pause_every,
         is_all_serial = true;
    unit->rows = 0;
    for (int i = 0; i < COUNT(step->bodies); i++) {
        Units inner = analyse_steps(p, &step->bodies[i], phase);
        stage->bodies[i] = schedule_units(p, inner);
        FOR_EACH (each, inner) {
            fits_a_task &= !each->stage && !each->is_alone;
            is_all_serial &= each->rows == 1;
            unit->rows = gcd(unit->rows, each->rows);
            unit->work += each->work;
            FOR_EACH (touch, each->touches)
                PUSH(c, unit->touches, *touch);
        }
    }
    merge_touches(unit);
    if (!fits_a_task || !rows_stay_apart(unit)) {
        unit->rows = 1;
        if (!fits_a_task || (!is_all_serial && unit->work > p->schedule->serial_work))
            unit->stage = stage;
    }
    if (step->kind == STEP_LOOP)
        unit->work *= step->control.count;
}
