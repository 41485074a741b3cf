#include "driver/choose.h"

#include "base/numbers.h"
#include "frontend/syntax/source.h"
#include "frontend/syntax/source_limits.h"

#include <string.h>
#include <unistd.h>

/* Those of both back ends, so that a name means the same to a polc that has only one. */
static const char *const candidate_names[] = {"rows",     "serial",  "mixed",  "layers",
                                              "stepwise", "members", "passes", "cublas"};

ScheduleChoice schedule_choice(Compiler *c, const char *wanted, const ScheduleContext *context) {
    if (!wanted || strcmp(wanted, "auto") == 0)
        return (ScheduleChoice){0};
    Text names = {c};
    for (int i = 0; i < COUNT(candidate_names); i++) {
        if (strcmp(wanted, candidate_names[i]) == 0)
            return (ScheduleChoice){wanted};
        text_printf(&names, ", %s", candidate_names[i]);
    }
    if (access(wanted, F_OK) != 0)
        fail_at(c, NULL, "the schedule '%s' is neither a file nor one of auto%s", wanted,
                text_string(&names));
    const Source *file = source_load(c, wanted, &(Sources){0}, MAX_SOURCE_BYTES, NULL);
    return (ScheduleChoice){NULL, file, parse_schedule_file(c, file, context)};
}

enum { MOST_RIVALS = 128 };      /* Each then has an SM. */
enum { LARGE_BATCH = 16 << 10 }; /* Of rows: 64 pieces, for half of an H100's SMs. */

static void note_matmul(Node *node, void *traits) {
    if (node->op == OP_MATMUL)
        *(unsigned *)traits |= HAS_RECURRENCE;
}

static void note_traits(Node *node, void *traits) {
    if (node->op == OP_SCAN)
        region_visit(node->regions[0], note_matmul, traits);
    if (node->op != OP_MATMUL)
        return;
    const Shape *left = &node->inputs[0]->type.shape;
    if (left->rank > 2)
        *(unsigned *)traits |= HAS_MEMBERS;
    if (left->dims[left->rank - 1].size >= LARGE_BATCH)
        *(unsigned *)traits |= HAS_LARGE_BATCH;
}

static bool has_name(const Candidate *candidate, const char *name) {
    return name && strcmp(candidate->schedule.name, name) == 0;
}

static bool offers(const Target *target, const char *name) {
    for (int i = 0; i < target->candidate_count; i++)
        if (has_name(&target->candidates[i], name))
            return true;
    return false;
}

static EntryPlan cheapest_plan(Compiler *c, const PlanRequest *request, const Entry *entry,
                               const char *name) {
    const Target *target = request->target;
    unsigned traits = 0;
    region_visit(entry->body, note_traits, &traits);
    bool is_named = offers(target, name);
    EntryPlan best = {0};
    double best_rank = 0;
    for (int i = 0; i < target->candidate_count; i++) {
        const Candidate *candidate = &target->candidates[i];
        bool is_wanted = is_named ? has_name(candidate, name) : !candidate->on_request;
        if (!is_wanted || (best.entry && (candidate->needs & ~traits)))
            continue;
        EntryPlan plan = plan_entry(c, request, entry, &candidate->schedule);
        double rank = target->price(c, target, &plan).rank;
        if (!best.entry || rank < best_rank) {
            best = plan;
            best_rank = rank;
        }
    }
    return best;
}

static EntryPlan chosen_plan(Compiler *c, const PlanRequest *request, const Entry *entry,
                             const ScheduleChoice *choice) {
    FOR_EACH (given, choice->entries)
        if (given->entry == entry && given->device == request->target->device)
            return plan_entry(c, request, entry, &given->schedule);
    /* Only a whole plan has a price. */
    PlanRequest whole = *request;
    whole.stop_after = NULL;
    EntryPlan plan = cheapest_plan(c, &whole, entry, choice->name);
    Schedule schedule = plan.schedule;
    /* A GPU runs all members at once. Their rivalry changes only the tiles, and so no launches. */
    if (request->target->device == ON_CUDA && request->program->population)
        schedule.rival_tasks =
            min_i64(schedule.rival_tasks * request->program->population, MOST_RIVALS);
    bool is_as_planned = !request->stop_after && schedule.rival_tasks == plan.schedule.rival_tasks;
    return is_as_planned ? plan : plan_entry(c, request, entry, &schedule);
}

Plan *plan_program(Compiler *c, const PlanRequest *request, const ScheduleChoice *choice) {
    const Program *program = request->program;
    Plan *plan = NEW(c, Plan);
    *plan = (Plan){program, request->constants, NEW_ARRAY(c, EntryPlan, program->entries.count)};
    for (int i = 0; i < program->entries.count; i++)
        plan->entries[i] = chosen_plan(c, request, program->entries.items[i], choice);
    plan->init = plan_entry(c, request, program->init, request->target->init_schedule);
    return plan;
}
