#include "driver/explain/explain.h"

#include "driver/explain/work.h"

static const polc_entry_info *with_stage_labels(const Unit *unit, int index) {
    Compiler *c = unit->compiler;
    VEC(const char *) cpu = {0}, cuda = {0}, cpu_work = {0}, cuda_work = {0};
    if (unit->cpu_plan) {
        StageList stages = list_stages(c, &unit->cpu_plan->entries[index]);
        FOR_EACH (listed, stages) {
            PUSH(c, cpu, stage_label(c, listed));
            PUSH(c, cpu_work, stage_work(c, listed->stage));
        }
    }
    if (unit->cuda_plan)
        FOR_EACH (launch, unit->cuda.entries[index].launches) {
            PUSH(c, cuda, launch_label(c, launch));
            PUSH(c, cuda_work, work_label(c, launch->kernels.items, launch->kernels.count));
        }
    polc_entry_info *entry = COPY_ARRAY(c, unit->info->entries[index], 1);
    entry->cpu_stages = cpu.items;
    entry->cpu_stage_count = cpu.count;
    entry->cuda_stages = cuda.items;
    entry->cuda_stage_count = cuda.count;
    entry->cpu_work = cpu_work.items;
    entry->cuda_work = cuda_work.items;
    return entry;
}

const polc_info *explained_info(const Unit *unit) {
    Compiler *c = unit->compiler;
    polc_info *info = COPY_ARRAY(c, unit->info, 1);
    const polc_entry_info **entries = NEW_ARRAY(c, const polc_entry_info *, info->entry_count);
    for (int i = 0; i < info->entry_count; i++)
        entries[i] = with_stage_labels(unit, i);
    info->entries = entries;
    info->features |= POLC_STAGE_WORK;
    info->explain_text = explain_as_text(unit);
    info->explain_json = explain_as_json(unit);
    info->explain_dot = explain_as_dot(unit);
    return info;
}
