#include "driver/explain/explain.h"

#include "base/json.h"
#include "driver/explain/work.h"

static void put_type(Json *json, const Entry *entry, const Type *type) {
    json_put_string(json, "dtype", dtype_name(type->dtype));
    json_open(json, "shape", '[');
    for (int axis = 0; axis < type->shape.rank; axis++)
        json_put_int(json, NULL, type->shape.dims[axis].size);
    json_close(json, ']');
    if (!entry)
        return;
    json_open(json, "bounds", '[');
    for (int axis = 0; axis < type->shape.rank; axis++) {
        int bound = type->shape.dims[axis].bound;
        json_put_string(json, NULL, bound ? entry->bounds.items[bound - 1].name : NULL);
    }
    json_close(json, ']');
}

static void put_state(Json *json, const Program *program) {
    json_put_int(json, "state_bytes",
                 state_offsets(json->text.compiler, program)[program->states.count]);
    json_open(json, "state", '{');
    FOR_EACH (state, program->states) {
        json_open(json, (*state)->name, '{');
        json_put_string(json, "role", state_role_name((*state)->role));
        put_type(json, NULL, &(*state)->type);
        json_close(json, '}');
    }
    json_close(json, '}');
}

static void put_bindings(Json *json, const Program *program) {
    json_open(json, "bindings", '{');
    FOR_EACH (binding, program->bindings) {
        json_open(json, binding->name, '{');
        json_put_string(json, "kind", binding->kind);
        json_put_string(json, "source", binding->source);
        json_put_int(json, "members", binding->members);
        json_close(json, '}');
    }
    json_close(json, '}');
}

static void put_ports(Json *json, const char *key, const Entry *entry, const Port *ports,
                      int count) {
    json_open(json, key, '{');
    for (const Port *port = ports; port < ports + count; port++) {
        json_open(json, port->name, '{');
        put_type(json, entry, &port->type);
        json_close(json, '}');
    }
    json_close(json, '}');
}

static void put_kernels(Json *json, const Kernel *const *kernels, int count) {
    json_open(json, "kernels", '[');
    for (int i = 0; i < count; i++) {
        json_open(json, NULL, '{');
        json_put_string(json, "kind", kernel_kind_name(kernels[i]));
        json_open(json, "axes", '[');
        for (int axis = 0; axis < kernels[i]->axis_count; axis++)
            json_put_int(json, NULL, kernels[i]->axes[axis].extent.size);
        json_close(json, ']');
        json_put_string(json, "lines", source_lines(json->text.compiler, &kernels[i], 1));
        json_put_string(json, "work", work_label(json->text.compiler, &kernels[i], 1));
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_stage(Json *json, const Unit *unit, const ListedStage *listed) {
    json_open(json, NULL, '{');
    json_put_string(json, "lines", stage_label(unit->compiler, listed));
    json_put_int(json, "repeats", listed->repeats);
    json_put_bool(json, "prepare", listed->is_prepare);
    json_put_bool(json, "conditional", listed->is_conditional);
    json_open(json, "tasks", '[');
    FOR_EACH (task, listed->stage->tasks) {
        KernelList kernels = task_kernels(unit->compiler, *task);
        json_open(json, NULL, '{');
        json_put_int(json, "members", (*task)->members);
        json_put_int(json, "rows", (*task)->rows);
        json_put_int(json, "tiles", cpu_task_code(&unit->cpu, *task)->tiles);
        put_kernels(json, kernels.items, kernels.count);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
}

static void put_cpu(Json *json, const Unit *unit, const EntryPlan *plan) {
    json_open(json, "cpu", '{');
    json_put_int(json, "scratch_bytes", plan->scratch_bytes);
    json_put_int(json, "cache_bytes", plan->cache_bytes);
    json_put_int(json, "local_bytes", plan->local_bytes);
    json_open(json, "stages", '[');
    StageList stages = list_stages(unit->compiler, plan);
    FOR_EACH (listed, stages)
        put_stage(json, unit, listed);
    json_close(json, ']');
    json_close(json, '}');
}

static void put_launch(Json *json, const CudaLaunchReport *launch) {
    json_open(json, NULL, '{');
    json_put_string(json, "name", launch->name);
    json_put_int(json, "blocks", launch->blocks);
    json_put_int(json, "threads", launch->threads);
    json_put_int(json, "shared_bytes", launch->shared_bytes);
    json_put_int(json, "repeats", launch->repeats);
    json_put_number(json, "modelled_us", launch->modelled_us);
    json_open(json, "usage", '{');
    FOR_EACH (usage, launch->usage) {
        json_open(json, usage->arch, '{');
        json_put_int(json, "registers", usage->registers);
        json_put_int(json, "spill_bytes", usage->spill_bytes);
        json_close(json, '}');
    }
    json_close(json, '}');
    put_kernels(json, launch->kernels.items, launch->kernels.count);
    json_close(json, '}');
}

static void put_cuda(Json *json, const EntryPlan *plan, const CudaEntryReport *report) {
    json_open(json, "cuda", '{');
    json_put_string(json, "schedule", report->schedule);
    json_put_int(json, "scratch_bytes", plan->scratch_bytes);
    json_put_number(json, "modelled_us", report->modelled_us);
    json_open(json, "launches", '[');
    FOR_EACH (launch, report->launches)
        put_launch(json, launch);
    json_close(json, ']');
    json_close(json, '}');
}

static void put_entry(Json *json, const Unit *unit, int index) {
    const Entry *entry = unit->program->entries.items[index];
    EntryTotals totals = entry_totals(unit, index);
    json_open(json, entry->name, '{');
    json_put_int(json, "cuda_launches", totals.cuda_launches);
    json_put_int(json, "cpu_barriers", totals.cpu_barriers);
    json_put_int(json, "matmul_flops", totals.matmul_flops);
    json_put_int(json, "scratch_bytes", totals.scratch_bytes);
    put_ports(json, "inputs", entry, entry->inputs.items, entry->inputs.count);
    put_ports(json, "outputs", entry, entry->outputs.items, entry->outputs.count);
    if (unit->cpu_plan)
        put_cpu(json, unit, &unit->cpu_plan->entries[index]);
    if (unit->cuda_plan)
        put_cuda(json, &unit->cuda_plan->entries[index], &unit->cuda.entries[index]);
    json_close(json, '}');
}

static void put_options(Json *json, const Unit *unit) {
    const polc_info *info = unit->info;
    json_open(json, "targets", '[');
    if (unit->cpu_plan)
        json_put_string(json, NULL, "cpu");
    if (unit->cuda_plan)
        json_put_string(json, NULL, "cuda");
    json_close(json, ']');
    json_put_string(json, "cpu", unit->cpu_name);
    json_put_string(json, "matmul",
                    info->features & POLC_BF16   ? "medium"
                    : info->features & POLC_TF32 ? "high"
                                                 : "highest");
    json_put_int(json, "population", polc_population(info));
    json_put_bool(json, "guard", info->features & POLC_GUARD);
    json_put_bool(json, "data_parallel", info->features & POLC_DATA_PARALLEL);
    json_open(json, "defines", '[');
    for (int32_t i = 0; i < info->define_count; i++)
        json_put_string(json, NULL, info->defines[i]);
    json_close(json, ']');
}

const char *explain_as_json(const Unit *unit) {
    Json json = {{unit->compiler}};
    json_open(&json, NULL, '{');
    json_put_string(&json, "name", unit->info->name);
    json_put_string(&json, "source", unit->info->sources[0]->path);
    json_put_string(&json, "polc_version", unit->info->compiler_version);
    put_options(&json, unit);
    put_state(&json, unit->program);
    put_bindings(&json, unit->program);
    json_open(&json, "entries", '{');
    for (int i = 0; i < unit->program->entries.count; i++)
        put_entry(&json, unit, i);
    json_close(&json, '}');
    json_close(&json, '}');
    return text_string(&json.text);
}
