#include "ir/plan/verify/verify.h"

#include "ir/plan/verify/uses.h"

void fail_plan(const Verifier *v, const Kernel *kernel, const char *format, ...) {
    Text message = {v->compiler};
    if (kernel && kernel->spans.count)
        text_printf(&message, "in a kernel for line %d, ", kernel->spans.items[0]->line);
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    fail_internal(v->compiler, "the plan of %s under the schedule '%s' is wrong after %s: %s",
                  v->plan->entry->name, v->plan->schedule.name, v->step, text_string(&message));
}

void plan_verify(Compiler *c, const EntryPlan *plan, const char *step) {
    Verifier v = {c, plan, step};
    list_uses(&v);
    for (const BufferUses *uses = v.uses; uses < v.uses + plan->buffers.count; uses++) {
        if (!uses->count)
            continue;
        check_bounds(&v, uses);
        check_races(&v, uses);
        check_written(&v, uses);
    }
    check_overlaps(&v);
}
