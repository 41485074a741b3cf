#include "driver/export.h"

#include "passes/freeze.h"
#include "passes/plan/planner.h"

PortableFiles export_as_c(Compiler *c, Frozen *frozen, PortableNames names, bool verify_plans) {
    precompute(c, frozen);
    PlanRequest request = {frozen->program, .target = &portable_target, .verify = verify_plans};
    EntryPlan plan = plan_entry(c, &request, frozen->entry, &portable_target.candidates->schedule);
    return portable_print(c, frozen, &plan, names);
}
