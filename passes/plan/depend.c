#include "passes/plan/depend.h"

#include "base/numbers.h"
#include "ir/plan/geometry.h"

#include <stdlib.h>

enum {
    FEWEST_SHARED_ROWS = 4, /* Rather a barrier than fewer tiles than this. */
    MANY_USERS = 32,        /* More writers and readers than any layer has of one buffer. */
    BULKY_STEP = 8, /* Times a tile's usual work. Attention over 400 positions has as much. */
};

typedef struct {
    int unit;
    int64_t period;
} User;

/* Those that a new reader or writer of the buffer must wait for. */
struct BufferUsers {
    VEC(User) writers, readers;
};

static void touch_fault_word(Planner *p, Unit *unit, int64_t fault) {
    if (p->fault_words[fault])
        PUSH(p->compiler, unit->touches, (Touch){p->fault_words[fault], true, 0});
}

static void add_kernel_touches(Planner *p, Unit *unit, const Kernel *kernel) {
    for (int i = 0; i < kernel->accesses.count; i++) {
        const Access *access = &kernel->accesses.items[i];
        if (access->buffer)
            PUSH(p->compiler, unit->touches,
                 (Touch){access->buffer, kernel_writes(kernel, i),
                         row_period(kernel, access, kernel->row_axis)});
        if (p->pauses && access->buffer && access->buffer->space == SPACE_STATE &&
            kernel_writes(kernel, i))
            PUSH(p->compiler, unit->touches, (Touch){p->pauses});
    }
    FOR_EACH (instr, kernel->body)
        if (instr->kind == INSTR_REQUIRE)
            touch_fault_word(p, unit, instr->value.i);
        else if (instr_can_fault(instr))
            touch_fault_word(p, unit, FAULT_INDEX);
}

static int by_buffer(const void *a, const void *b) {
    return ((const Touch *)a)->buffer->id - ((const Touch *)b)->buffer->id;
}

void merge_touches(Unit *unit) {
    if (!unit->touches.count)
        return;
    Touch *touches = unit->touches.items, *last = touches;
    qsort(touches, (size_t)unit->touches.count, sizeof *touches, by_buffer);
    for (int i = 1; i < unit->touches.count; i++) {
        if (touches[i].buffer != last->buffer) {
            *++last = touches[i];
            continue;
        }
        last->writes |= touches[i].writes;
        if (last->period != touches[i].period)
            last->period = 0;
    }
    unit->touches.count = (int)(last - touches) + 1;
}

void forget_controls(Planner *p) {
    p->controls = NEW_ARRAY(p->compiler, Unit, p->control_count);
}

static Unit describe(Planner *p, Step *step, Phase phase) {
    Unit unit = {.step = step, .rows = 1};
    const Kernel *kernel = step->kernel;
    if (step->kind != STEP_KERNEL) {
        Unit *known = &p->controls[step->id];
        if (!known->step) {
            *known = unit;
            describe_control(p, known, phase);
        }
        return *known;
    }
    add_kernel_touches(p, &unit, kernel);
    merge_touches(&unit);
    if (kernel->row_axis != NO_VALUE)
        unit.rows = kernel->axes[kernel->row_axis].extent.size;
    unit.work = kernel_work(kernel);
    unit.is_alone = kernel->placement == PLACE_LIBRARY ||
                    (kernel->placement == PLACE_ALONE &&
                     (phase == AFTER_FUSION || kernel->kind == KERNEL_PACK));
    return unit;
}

/* Whether sharing tiles would leave too many workers idle. In a loop that has no barriers yet, one
 * at every step would be worse than any lack of tiles. */
static bool starves_workers(const Schedule *schedule, const Units *units, const Unit *a,
                            const Unit *b) {
    const Kernel *kernel = a->step->kernel ? a->step->kernel : b->step->kernel;
    int64_t shared = gcd(a->rows, b->rows);
    if (kernel && kernel->loop_counts[0])
        return units->has_lone_unit && shared > 1 && shared < schedule->step_tiles;
    return kernel && shared < min_i64(schedule->fewest_tiles, max_i64(a->rows, b->rows));
}

/* A row of it fills a cache, as a head of attention over a long sequence does. */
static bool is_bulky_loop(const Schedule *schedule, const Unit *unit) {
    return schedule->tile_work && unit->step->kind == STEP_LOOP && unit->rows > 1 &&
           unit->work / unit->step->control.count / unit->rows >= BULKY_STEP * schedule->tile_work;
}

/* Such a loop shares no tile, which might then hold several of its rows. Between its barriers, nor
 * does a kernel with a few long rows, such as the copy of each sequence into heads. */
static bool swells_tiles(const Schedule *schedule, const Units *units, const Unit *a,
                         const Unit *b) {
    int64_t coarser = min_i64(a->rows, b->rows), finer = max_i64(a->rows, b->rows);
    return units->has_bulky_loop &&
           (is_bulky_loop(schedule, a) || is_bulky_loop(schedule, b) ||
            (coarser < schedule->task_tiles && finer / coarser > schedule->tile_rows));
}

static bool lines_up(const Unit *a, int64_t a_period, const Unit *b, int64_t b_period) {
    if (a->stage || b->stage || a->is_alone || b->is_alone)
        return false;
    if (a->rows == 1 && b->rows == 1)
        return true;
    int64_t fewest = min_i64(FEWEST_SHARED_ROWS, min_i64(a->rows, b->rows));
    return a_period && a_period == b_period && gcd(a->rows, b->rows) >= max_i64(fewest, 2);
}

static void add_edge(Planner *p, Units *units, User from, User to) {
    Unit *earlier = &units->items[from.unit], *later = &units->items[to.unit];
    bool needs_barrier = !lines_up(earlier, from.period, later, to.period) ||
                         starves_workers(p->schedule, units, earlier, later) ||
                         swells_tiles(p->schedule, units, earlier, later);
    PUSH(p->compiler, earlier->after, (Edge){to.unit, needs_barrier});
    PUSH(p->compiler, later->before, (Edge){from.unit, needs_barrier});
}

static void add_edges(Planner *p, Units *units, int index, const Touch *touch) {
    BufferUsers *users = &p->users[touch->buffer->id];
    User self = {index, touch->period};
    /* The writers of a buffer that is written once, such as a concatenation, never overlap. */
    bool overwrites = touch->writes && touch->buffer->is_mutable;
    if (!touch->writes || overwrites)
        FOR_EACH (writer, users->writers)
            add_edge(p, units, *writer, self);
    if (overwrites) {
        FOR_EACH (reader, users->readers)
            add_edge(p, units, *reader, self);
        users->writers.count = users->readers.count = 0;
    }
    if (touch->writes)
        PUSH(p->compiler, users->writers, self);
    else
        PUSH(p->compiler, users->readers, self);
    /* An edge from each part of a long concatenation to each reader would be quadratic. Later
     * readers wait for this one instead, which waits for them all. */
    if (!touch->writes && users->writers.count > MANY_USERS && users->readers.count > MANY_USERS) {
        users->writers.items[0] = (User){index, 0};
        users->writers.count = 1;
    }
}

Units analyse_steps(Planner *p, const Steps *steps, Phase phase) {
    Units units = {NEW_ARRAY(p->compiler, Unit, steps->count), steps->count};
    for (int i = 0; i < steps->count; i++) {
        units.items[i] = describe(p, steps->items[i], phase);
        units.has_lone_unit |= phase == AFTER_FUSION && units.items[i].is_alone;
        units.has_bulky_loop |=
            phase == AFTER_FUSION && is_bulky_loop(p->schedule, &units.items[i]);
    }
    if (!p->users)
        p->users = NEW_ARRAY(p->compiler, BufferUsers, p->plan->buffers.count);
    for (int i = 0; i < units.count; i++)
        FOR_EACH (touch, units.items[i].touches)
            add_edges(p, &units, i, touch);
    FOR_EACH (unit, units)
        FOR_EACH (touch, unit->touches) {
            BufferUsers *users = &p->users[touch->buffer->id];
            users->writers.count = users->readers.count = 0;
        }
    assign_levels(p, &units, phase);
    return units;
}
