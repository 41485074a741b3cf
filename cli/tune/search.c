/* First the back end's other candidates, then one field at a time, up and down, for as long as that
 * gains. Most changes leave the code as it is, and cost only a plan. */
#include "cli/tune/search.h"

#include "base/numbers.h"
#include "runtime/process.h"

enum {
    LARGEST_STEP = 1 << 30, /* The next value is UNLIMITED. */
    HOPELESS = 8,           /* Times the best in the cost model, which is not that far off. */
};

typedef struct {
    Session *session;
    const Optimised *model;
    int entry;
    int64_t deadline, longest_trial;
    Contender contenders[3];
    Contender *start, *best; /* The same, until the first is beaten. */
    VEC(uint64_t) seen;      /* Keys. */
    Tuned result;
} Search;

typedef enum { NOTHING_NEW, LOST, WON } Outcome;

static bool has_time(const Search *s) {
    /* The final race takes about as long as a trial. */
    return process_nanoseconds() + 2 * s->longest_trial < s->deadline;
}

static Contender *spare_contender(Search *s) {
    Contender *spare = s->contenders;
    while (spare == s->start || spare == s->best)
        spare++;
    contender_release(spare);
    return spare;
}

static bool is_new(Search *s, uint64_t key) {
    FOR_EACH (known, s->seen)
        if (*known == key)
            return false;
    PUSH(s->session->compiler, s->seen, key);
    return true;
}

static void report(const Search *s, const char *change, const char *outcome) {
    fprintf(stderr, "%s: %-32s %.*s\n", s->model->info->entries[s->entry]->name, change,
            (int)strcspn(outcome, "\n"), outcome);
}

static Outcome challenge(Search *s, Contender *challenger, const char *change) {
    Compiler *c = s->session->compiler;
    if (!contender_build(challenger)) {
        report(s, change, challenger->compiler.error);
        return LOST;
    }
    s->result.timed++;
    Race result = race(c, s->best, challenger);
    if (result.is_won && !contender_check(challenger)) {
        report(s, change, challenger->compiler.error);
        return LOST;
    }
    report(s, change,
           string_format(c, "%10.2f us, modelled %10.2f: %.3f of the best%s", result.challenger_us,
                         challenger->trial.modelled_us, result.ratio,
                         result.is_won ? "; checked and taken" : ""));
    if (result.is_won)
        s->best = challenger;
    return result.is_won ? WON : LOST;
}

static Outcome try_schedule(Search *s, const Schedule *schedule, const char *change) {
    int64_t began = process_nanoseconds();
    Contender *challenger = spare_contender(s);
    if (!has_time(s) || !contender_plan(challenger, s->session, s->model, s->entry, schedule))
        return LOST;
    if (!is_new(s, challenger->trial.key))
        return NOTHING_NEW;
    if (challenger->trial.modelled_us > HOPELESS * s->best->trial.modelled_us)
        return LOST;
    Outcome outcome = challenge(s, challenger, change);
    s->longest_trial = max_i64(s->longest_trial, process_nanoseconds() - began);
    return outcome;
}

static int64_t next_value(const ScheduleField *field, int64_t value, bool upward) {
    if (upward)
        return value >= LARGEST_STEP ? field->most : min_i64(field->most, max_i64(1, 2 * value));
    return max_i64(field->least, min_i64(LARGEST_STEP, value / 2));
}

/* Whether the field's whole range in that direction holds any other code. */
static bool has_effect(Search *s, const ScheduleField *field, int64_t end) {
    Schedule extreme = s->best->schedule;
    schedule_set(&extreme, field, end);
    Contender *probe = spare_contender(s);
    return !contender_plan(probe, s->session, s->model, s->entry, &extreme) ||
           probe->trial.key != s->best->trial.key;
}

static bool walk_field(Search *s, const ScheduleField *field, bool upward) {
    Compiler *c = s->session->compiler;
    int64_t value = schedule_get(&s->best->schedule, field),
            end = upward ? field->most : field->least;
    if (value == end || !has_time(s) || !has_effect(s, field, end))
        return false;
    bool has_won = false;
    for (Outcome outcome = NOTHING_NEW; value != end && outcome != LOST;) {
        Schedule schedule = s->best->schedule;
        value = next_value(field, value, upward);
        schedule_set(&schedule, field, value);
        outcome = try_schedule(
            s, &schedule,
            string_format(c, "%s = %s", field->name, schedule_value_text(c, field, value)));
        has_won |= outcome == WON;
    }
    return has_won;
}

static void explore(Search *s) {
    const Target *target = plan_request(s->model, s->model->targets).target;
    for (int i = 0; i < target->candidate_count; i++)
        try_schedule(s, &target->candidates[i].schedule, target->candidates[i].schedule.name);
    for (bool has_won = true; has_won;) {
        has_won = false;
        for (const ScheduleField *field = schedule_fields; field->name; field++)
            if (field->devices & target->device)
                has_won |= walk_field(s, field, true) || walk_field(s, field, false);
    }
}

/* A chain of narrow wins may be luck, so the last winner must also beat the start in a new race. */
static void conclude(Compiler *c, Search *s) {
    Race last = race(c, s->start, s->best == s->start ? NULL : s->best);
    const Contender *kept = last.is_won ? s->best : s->start;
    s->result.schedule = kept->schedule;
    s->result.schedule.name = last.is_won ? "tuned" : kept->schedule.name;
    s->result.start_us = last.holder_us;
    s->result.start_modelled_us = s->start->trial.modelled_us;
    s->result.best_us = last.holder_us * (last.is_won ? last.ratio : 1);
    s->result.best_modelled_us = kept->trial.modelled_us;
}

static void run_search(Compiler *c, void *context) {
    Search *s = context;
    int64_t began = process_nanoseconds();
    s->start = s->best = s->contenders;
    if (!contender_plan(s->start, s->session, s->model, s->entry, &s->result.schedule) ||
        !contender_build(s->start))
        fail_with(c, string_format(c, "%s", s->start->compiler.error));
    is_new(s, s->start->trial.key);
    s->longest_trial = process_nanoseconds() - began;
    explore(s);
    conclude(c, s);
}

Tuned search_entry(Session *session, const Optimised *model, int entry, const Schedule *start,
                   int64_t deadline) {
    Search s = {session, model, entry, deadline, .result = {*start, .timed = 1}};
    bool succeeded = compiler_try(session->compiler, run_search, &s);
    for (int i = 0; i < COUNT(s.contenders); i++)
        contender_release(&s.contenders[i]);
    return succeeded ? s.result : (Tuned){*start, .error = session->compiler->error};
}
