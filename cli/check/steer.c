/* Korel's alternating variable method. A probe runs only what the decision depends on, which for a
 * counter is a few ops, and measures how far it was from the goal. One knob at a time is turned for
 * as long as that gets closer, and when none does, the integers start afresh at random. */
#include "cli/check/steer.h"

#include "base/numbers.h"
#include "cli/check/call.h"
#include "cli/check/draw.h"

#include <limits.h>
#include <math.h>

enum {
    FEW_ELEMENTS = 256, /* Each of these is a knob of its own. */
    STRIDES = 6,        /* Tried blindly, to cross a plateau: 1, 8, 64, ... */
    RESTART_BITS = 32,
    ROUNDS_FROM_ZERO = 4, /* Until then counters stay at 0 or more, as in a real run. */
};

typedef enum { KNOB_BOUND, KNOB_SHIFT, KNOB_SCALE, KNOB_ELEMENT } KnobKind;

typedef struct {
    KnobKind kind;
    int rank; /* Knobs are tried in the order of this. */
    const polc_tensor_info *info;
    void *data;
    int64_t first, count; /* The elements that it moves; or the bound. */
    bool is_state;
} Knob;

typedef struct {
    Checker *checker;
    Subject *subject;
    const Decision *decision;
    Outcome outcome;
    Budget *budget;
    int64_t probe_work;
    VEC(Knob) knobs;
    int round;
    Remoteness best;
    void *saved; /* Room for what any knob moves. */
} Search;

static void add_knobs(Search *s, const polc_tensor_info *info, void *data, bool is_state) {
    Compiler *c = s->checker->session->compiler;
    FOR_EACH (knob, s->knobs)
        if (knob->data == data)
            return;
    bool on_floats = info->dtype.code == POLC_FLOAT,
         is_library = s->decision->kind == DECISION_LIBRARY;
    int64_t count = info_elements(info);
    if (info->role == POLC_SEED || (is_library && is_state && (on_floats || count > 1)))
        return;
    /* Counters first, then inputs, and weights last. */
    int rank = !on_floats && count == 1 ? 0 : !is_state || count == 1 ? 1 : 3;
    PUSH(c, s->knobs, (Knob){KNOB_SHIFT, rank, info, data, 0, count, is_state});
    if (on_floats)
        PUSH(c, s->knobs, (Knob){KNOB_SCALE, rank, info, data, 0, count, is_state});
    for (int64_t i = 0; !is_library && count > 1 && count <= FEW_ELEMENTS && i < count; i++)
        PUSH(c, s->knobs, (Knob){KNOB_ELEMENT, rank + 1, info, data, i, 1, is_state});
}

static void list_knobs(Search *s) {
    Checker *checker = s->checker;
    const Batch *batch = &s->subject->batch;
    FOR_EACH (item, s->subject->slice.nodes) {
        const Node *node = *item;
        int index = node->op == OP_READ ? node->attrs.state->index : node->attrs.index;
        if (node->op == OP_READ)
            add_knobs(s, checker->info->states[index], checker->before[index].tensor.data, true);
        else if (node->op == OP_INPUT)
            add_knobs(s, batch->entry->inputs[index], batch->inputs[index].data, false);
        else if (node->op == OP_CALL_WORD && index >= CALL_BOUNDS)
            PUSH(checker->session->compiler, s->knobs,
                 (Knob){KNOB_BOUND, .first = index - CALL_BOUNDS});
    }
}

static bool is_there(Remoteness remoteness) {
    return remoteness.branches == 0 && remoteness.distance == 0;
}

static bool is_over(const Search *s) {
    return is_there(s->best) || s->budget->probes <= 0 || s->budget->work < s->probe_work;
}

static Remoteness probe(Search *s) {
    s->budget->probes--;
    s->budget->work -= s->probe_work;
    probe_call(s->checker, s->subject);
    return coverage_remoteness(&s->subject->coverage, &s->subject->slice, s->decision, s->outcome);
}

static int64_t moved_integer(int64_t value, double amount, int64_t least, int64_t most) {
    static const double FURTHEST = 0x1p62;
    int64_t sum;
    if (__builtin_add_overflow(value, llround(fmax(-FURTHEST, fmin(amount, FURTHEST))), &sum))
        return value;
    return max_i64(least, min_i64(sum, most));
}

static Scalar moved(const Search *s, const Knob *knob, Scalar value, double amount) {
    const polc_tensor_info *info = knob->info;
    if (info->dtype.code == POLC_FLOAT) {
        double factor = amount > 0 ? 1 + amount : 1 / (1 - amount);
        double result = knob->kind == KNOB_SCALE ? value.f * factor : value.f + amount;
        return (Scalar){.f = isfinite((float)result) ? result : value.f};
    }
    int64_t most = info->index_limit > 0           ? info->index_limit - 1
                   : info->dtype.code == POLC_BOOL ? 1
                   : info->dtype.code == POLC_UINT ? UCHAR_MAX
                                                   : INT64_MAX;
    bool is_signed = most == INT64_MAX && (!knob->is_state || s->round >= ROUNDS_FROM_ZERO);
    return (Scalar){
        .i = moved_integer(value.i, amount, is_signed ? INT64_MIN : min_i64(0, value.i), most)};
}

static void set_bound(Search *s, int64_t index, int64_t value) {
    int64_t bounds[MAX_BOUNDS];
    memcpy(bounds, s->subject->batch.bounds, sizeof bounds);
    bounds[index] = value;
    batch_set_bounds(&s->subject->batch, bounds);
}

static bool gets_closer(Search *s) {
    Remoteness now = probe(s);
    bool is_closer = now.branches != s->best.branches ? now.branches < s->best.branches
                                                      : now.distance < s->best.distance;
    if (is_closer)
        s->best = now;
    return is_closer;
}

static bool try_bound(Search *s, const Knob *knob, double amount) {
    const Batch *batch = &s->subject->batch;
    int64_t old = batch->bounds[knob->first];
    set_bound(s, knob->first,
              moved_integer(old, amount, 1, batch->entry->bounds[knob->first]->limit));
    if (batch->bounds[knob->first] != old && gets_closer(s))
        return true;
    set_bound(s, knob->first, old);
    return false;
}

/* Keeps the turn only if it gets closer. */
static bool try_turn(Search *s, const Knob *knob, double amount) {
    if (is_over(s) || !isfinite(amount))
        return false;
    if (knob->kind == KNOB_BOUND)
        return try_bound(s, knob, amount);
    polc_dtype dtype = knob->info->dtype;
    char *data = (char *)knob->data + knob->first * element_bytes(dtype);
    size_t bytes = (size_t)(knob->count * element_bytes(dtype));
    memcpy(s->saved, data, bytes);
    for (int64_t i = 0; i < knob->count; i++)
        scalar_put(dtype, data, i, moved(s, knob, scalar_at(dtype, data, i), amount));
    if (memcmp(s->saved, data, bytes) != 0 && gets_closer(s))
        return true;
    memcpy(data, s->saved, bytes);
    return false;
}

/* Either way, and then further and further for as long as that helps. */
static bool try_stride(Search *s, const Knob *knob, double stride) {
    double amount = try_turn(s, knob, stride) ? stride : try_turn(s, knob, -stride) ? -stride : 0;
    for (double next = 2 * amount; next != 0 && try_turn(s, knob, next);)
        next *= 2;
    return amount != 0;
}

/* The distance itself is the right stride wherever the knob is compared directly. */
static bool turn_knob(Search *s, const Knob *knob) {
    bool has_helped = knob->kind != KNOB_SCALE && try_stride(s, knob, s->best.distance);
    int strides = knob->kind == KNOB_ELEMENT && s->round == 0 ? 1 : STRIDES;
    for (int i = 0; i < strides && !has_helped; i++)
        has_helped = try_stride(s, knob, pow(8, i));
    return has_helped;
}

/* A knob gets one turn before the next, so that none creeps on for ever. */
static void descend(Search *s) {
    enum { RANKS = 5 };
    for (int rank = 0; rank < RANKS && !is_over(s);) {
        bool has_helped = false;
        FOR_EACH (knob, s->knobs)
            has_helped |= knob->rank == rank && turn_knob(s, knob);
        rank = has_helped ? 0 : rank + 1;
    }
}

/* Returns whether there was anything to draw afresh. */
static bool restart(Search *s) {
    bool has_drawn = false;
    FOR_EACH (knob, s->knobs) {
        if (knob->kind != KNOB_SHIFT || (knob->is_state && knob->rank != 0))
            continue;
        has_drawn = true;
        if (!knob->is_state)
            continue;
        double amount = (double)draw_magnitude(&s->checker->random, RESTART_BITS);
        scalar_put(knob->info->dtype, knob->data, 0, moved(s, knob, (Scalar){0}, amount));
    }
    draw_usual_inputs(s->checker, s->subject);
    return has_drawn;
}

static void *room_for_knobs(const Search *s) {
    int64_t bytes = 1;
    FOR_EACH (knob, s->knobs)
        bytes = max_i64(bytes, knob->info ? knob->info->bytes : 0);
    if (bytes > s->checker->spare_bytes) {
        s->checker->spare_bytes = bytes;
        s->checker->spare = session_allocate(s->checker->session, bytes);
    }
    return s->checker->spare;
}

bool steer(Checker *checker, Subject *subject, const Decision *decision, Outcome outcome,
           Budget *budget) {
    checker->progress.activity = "the search for state and inputs";
    slice_clear(&subject->slice);
    slice_add(&subject->slice, decision->node);
    Search s = {checker,          subject, decision, outcome, budget, slice_work(&subject->slice),
                .best = {INT_MAX}};
    list_knobs(&s);
    if (!s.knobs.count || is_over(&s))
        return false;
    s.saved = room_for_knobs(&s);
    do {
        s.best = probe(&s);
        descend(&s);
        s.round++;
    } while (!is_over(&s) && restart(&s));
    /* A float may have crossed its threshold, if not by as much as was hoped. */
    if (!is_there(s.best))
        probe(&s);
    return is_there(s.best) || decision->seen >> outcome & 1;
}
