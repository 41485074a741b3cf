#include "cli/tune/contender.h"

#include "cli/check/check.h"

enum {
    ROUND_US =
        5000, /* Long beside the clock and a thread's waking, short beside the machine's moods. */
    ROUNDS = 15,
    /* Of two equal contenders, one gets through with no more lost rounds in 2% of races. */
    LOSSES_ALLOWED = 3,
};

/* A smaller gain would not outlast a change in the machine's state. */
static const double WINNING_RATIO = 0.985;

static void plan(Compiler *c, void *context) {
    Contender *contender = context;
    contender->trial = plan_trial(c, contender->model, contender->entry, &contender->schedule);
}

bool contender_plan(Contender *contender, const Session *parent, const Optimised *model, int entry,
                    const Schedule *schedule) {
    *contender =
        (Contender){.session = {&contender->compiler, parent->options}, model, entry, *schedule};
    compiler_init(&contender->compiler);
    return compiler_try(&contender->compiler, plan, contender);
}

static void create_model(Session *session) {
    session_create_model(session);
    session_load_state(session);
}

static void warm_up(Contender *contender) {
    contender->workload = workload_new(&contender->session, contender->entry);
    /* Copies from the host cost every schedule the same. */
    if (contender->model->gpu) {
        time_calls(&contender->workload, 1);
        queue_calls(&contender->workload);
    }
    contender->calls_per_round = calls_per_round(&contender->workload, ROUND_US);
}

static void build(Compiler *c, void *context) {
    Contender *contender = context;
    Session *session = &contender->session;
    CompiledModel built = build_trial(c, contender->model, &contender->trial);
    polc_status status =
        polc_open(session_file_in_memory(session, built.bytes, built.size), &session->artifact);
    require(session, &status);
}

bool contender_build(Contender *contender) {
    return compiler_try(&contender->compiler, build, contender);
}

static void restart(Compiler *c, void *context) {
    (void)c;
    Contender *contender = context;
    create_model(&contender->session);
    warm_up(contender);
}

static void check(Compiler *c, void *context) {
    Contender *contender = context;
    create_model(&contender->session);
    if (!entry_passes_check(&contender->session, contender->entry))
        fail_at(c, NULL, "it differs from the reference");
}

bool contender_check(Contender *contender) {
    return compiler_try(&contender->compiler, check, contender);
}

void contender_release(Contender *contender) {
    session_release(&contender->session);
    compiler_free(&contender->compiler);
    *contender = (Contender){0};
}

typedef struct {
    Contender *contender;
    double us;
} Round;

static void run_round(Compiler *c, void *context) {
    (void)c;
    Round *round = context;
    round->us = time_calls(&round->contender->workload, round->contender->calls_per_round);
}

static void run_or_fail(Compiler *c, Contender *contender, void (*work)(Compiler *, void *),
                        void *context) {
    if (!compiler_try(&contender->compiler, work, context))
        fail_with(c, string_format(c, "%s", contender->compiler.error));
}

static double time_round(Compiler *c, Contender *contender) {
    Round round = {contender};
    run_or_fail(c, contender, run_round, &round);
    return round.us;
}

static double median(double *times, int count) {
    sort_times(times, count);
    return times[count / 2];
}

Race race(Compiler *c, Contender *holder, Contender *challenger) {
    double holder_us[ROUNDS], challenger_us[ROUNDS], ratios[ROUNDS];
    run_or_fail(c, holder, restart, holder);
    if (challenger)
        run_or_fail(c, challenger, restart, challenger);
    int count = 0, losses = 0;
    for (; count < ROUNDS && losses <= LOSSES_ALLOWED; count++) {
        holder_us[count] = time_round(c, holder);
        challenger_us[count] = challenger ? time_round(c, challenger) : holder_us[count];
        ratios[count] = challenger_us[count] / holder_us[count];
        losses += ratios[count] >= 1;
    }
    Race result = {median(holder_us, count), median(challenger_us, count), median(ratios, count)};
    result.is_won = losses <= LOSSES_ALLOWED && result.ratio < WINNING_RATIO;
    return result;
}
