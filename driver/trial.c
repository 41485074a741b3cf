#include "driver/trial.h"

#include "base/numbers.h"
#include "ir/plan/print.h"

static Plans plans_of(const Optimised *model, const Plan *plan) {
    return model->targets == ON_CPU ? (Plans){.cpu = plan} : (Plans){.cuda = plan};
}

/* On a GPU some fields change only how a plan is printed. */
static uint64_t key_of(Compiler *c, const Optimised *model, const Plan *plan) {
    Text text = {c};
    plan_print(&text, plan);
#ifdef POLC_HAVE_CUDA
    if (model->gpu)
        cuda_print_source(&text, cuda_program(c, model->gpu, plan));
#else
    (void)model;
#endif
    return hash_bytes(HASH_START, text.data, text.size);
}

Trial plan_trial(Compiler *c, const Optimised *model, int entry, const Schedule *schedule) {
    const Program *program = model->program;
    PlanRequest request = plan_request(model, model->targets);
    Schedule unnamed = *schedule;
    unnamed.name = "trial";
    Plan *plan = NEW(c, Plan);
    *plan = (Plan){program,
                   model->constants,
                   NEW_ARRAY(c, EntryPlan, program->entries.count),
                   {program->init, unnamed}};
    for (int i = 0; i < program->entries.count; i++)
        plan->entries[i] = (EntryPlan){program->entries.items[i], unnamed};
    plan->entries[entry] = plan_entry(c, &request, program->entries.items[entry], &unnamed);
    Price price = request.target->price(c, request.target, &plan->entries[entry]);
    return (Trial){plans_of(model, plan), price.modelled_us, key_of(c, model, plan)};
}

CompiledModel build_trial(Compiler *c, const Optimised *model, const Trial *trial) {
    PlanRequest request = plan_request(model, model->targets);
    Plan plan = *(trial->plans.cpu ? trial->plans.cpu : trial->plans.cuda);
    plan.init = plan_entry(c, &request, model->program->init, request.target->init_schedule);
    return build_model(c, model, plans_of(model, &plan));
}
