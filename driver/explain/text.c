#include "driver/explain/explain.h"

#include "base/numbers.h"
#include "driver/explain/work.h"
#include "ir/print.h"

#include <inttypes.h>

static const char *bytes_text(Compiler *c, int64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB"};
    if (bytes < 1024)
        return string_format(c, "%" PRId64 " B", bytes);
    double size = (double)bytes / 1024;
    int unit = 0;
    for (; size >= 1024 && unit + 1 < COUNT(units); unit++)
        size /= 1024;
    return string_format(c, "%.1f %s", size, units[unit]);
}

static const char *counted(Compiler *c, int64_t count, const char *one, const char *many) {
    return string_format(c, "%" PRId64 " %s", count, count == 1 ? one : many);
}

static void print_heading(Text *out, const Unit *unit) {
    const polc_info *info = unit->info;
    text_printf(out, "%s, from %s by polc %s\n", info->name, info->sources[0]->path,
                info->compiler_version);
    if (unit->cpu_plan)
        text_printf(out, "  cpu: %s%s%s\n", unit->cpu_name, unit->cpu_features[0] ? ", needs " : "",
                    unit->cpu_features);
    if (unit->cuda_plan)
        text_printf(out, "  cuda: matmuls in %s\n",
                    info->features & POLC_BF16   ? "bfloat16"
                    : info->features & POLC_TF32 ? "TF32"
                                                 : "float32");
    for (int32_t i = 0; i < info->define_count; i++)
        text_printf(out, "  -D %s\n", info->defines[i]);
    if (info->features & POLC_GUARD)
        text_printf(out, "  --guard\n");
    if (polc_population(info))
        text_printf(out, "  --population %d; the rest is of one member\n", info->population);
    if (info->features & POLC_DATA_PARALLEL)
        text_printf(out, "  --data-parallel\n");
}

static void print_state(Text *out, const Program *program) {
    Compiler *c = out->compiler;
    int64_t width = 0;
    FOR_EACH (state, program->states)
        width = max_i64(width, (int64_t)strlen((*state)->name));
    text_printf(out, "\nstate: %s\n",
                bytes_text(c, state_offsets(c, program)[program->states.count]));
    FOR_EACH (state, program->states) {
        text_printf(out, "  %-*s  %-9s  ", (int)width, (*state)->name,
                    state_role_name((*state)->role));
        type_print(out, NULL, &(*state)->type);
        text_printf(out, "\n");
    }
}

static const char *binding_text(Compiler *c, const Binding *binding) {
    if (!binding->source)
        return "has its own state";
    if (strcmp(binding->kind, "copy") == 0)
        return string_format(c, "starts as a copy of %s", binding->source);
    return string_format(c, "shares the state of %s (%s)", binding->source, binding->kind);
}

static void print_bindings(Text *out, const Program *program) {
    if (program->bindings.count)
        text_printf(out, "\nbindings\n");
    FOR_EACH (binding, program->bindings) {
        text_printf(out, "  %s %s", binding->name, binding_text(out->compiler, binding));
        if (binding->members)
            text_printf(out, "; an ensemble of %" PRId64, binding->members);
        text_printf(out, "\n");
    }
}

static void print_ports(Text *out, const Entry *entry, const char *label, const Port *ports,
                        int count) {
    for (const Port *port = ports; port < ports + count; port++) {
        text_printf(out, "  %-4s%s: ", label, port->name);
        type_print(out, entry, &port->type);
        text_printf(out, "\n");
    }
}

static void print_kernels(Text *out, const Kernel *const *kernels, int count, int indent) {
    for (int i = 0; i < count; i++) {
        Text axes = {out->compiler};
        for (int axis = 0; axis < kernels[i]->axis_count; axis++)
            text_printf(&axes, "%s%" PRId64, axis ? "x" : "", kernels[i]->axes[axis].extent.size);
        text_printf(out, "%*s%-6s %-18s %s", indent, "", kernel_kind_name(kernels[i]),
                    text_string(&axes), source_lines(out->compiler, &kernels[i], 1));
        text_printf(out, "%s%s\n", kernels[i]->work.count ? "  " : "",
                    work_label(out->compiler, &kernels[i], 1));
    }
}

static void print_stage(Text *out, const Unit *unit, const ListedStage *listed, int number) {
    Compiler *c = out->compiler;
    text_printf(out, "    stage %d: %s", number, stage_label(c, listed));
    if (listed->repeats != 1)
        text_printf(out, ", %" PRId64 " times", listed->repeats);
    text_printf(out, "%s\n", listed->is_conditional ? ", in a branch" : "");
    FOR_EACH (task, listed->stage->tasks) {
        int64_t tiles = cpu_task_code(&unit->cpu, *task)->tiles;
        const char *members = (*task)->members > 1
                                  ? string_format(c, "%" PRId64 " members of ", (*task)->members)
                                  : "";
        text_printf(out, "      %s%s in %s\n", members, counted(c, (*task)->rows, "row", "rows"),
                    counted(c, tiles, "tile", "tiles"));
        KernelList kernels = task_kernels(c, *task);
        print_kernels(out, kernels.items, kernels.count, 8);
    }
}

static void print_cpu(Text *out, const Unit *unit, const EntryPlan *plan, int64_t barriers) {
    Compiler *c = out->compiler;
    text_printf(out, "  cpu: %s; %s of scratch, %s of cache, %s for each thread\n",
                counted(c, barriers, "barrier", "barriers"), bytes_text(c, plan->scratch_bytes),
                bytes_text(c, plan->cache_bytes), bytes_text(c, plan->local_bytes));
    StageList stages = list_stages(c, plan);
    for (int i = 0; i < stages.count; i++)
        print_stage(out, unit, &stages.items[i], i + 1);
}

static void print_launch(Text *out, const CudaLaunchReport *launch) {
    Compiler *c = out->compiler;
    text_printf(out, "    %s: ", launch->name);
    if (launch->blocks)
        text_printf(out, "grid of %s of %d threads, %s shared, ",
                    counted(c, launch->blocks, "block", "blocks"), launch->threads,
                    bytes_text(c, launch->shared_bytes));
    text_printf(out, "%.1f us (modelled)", launch->modelled_us);
    if (launch->repeats != 1)
        text_printf(out, ", %" PRId64 " times", launch->repeats);
    text_printf(out, "\n");
    FOR_EACH (usage, launch->usage)
        text_printf(out, "      %s: %d registers, %s spilled\n", usage->arch, usage->registers,
                    bytes_text(c, usage->spill_bytes));
    print_kernels(out, launch->kernels.items, launch->kernels.count, 8);
}

static void print_cuda(Text *out, const EntryPlan *plan, const CudaEntryReport *report) {
    Compiler *c = out->compiler;
    text_printf(out, "  cuda: %s, schedule %s; %s of scratch; %.1f us (modelled, not measured)\n",
                counted(c, report->launch_count, "launch", "launches"), report->schedule,
                bytes_text(c, plan->scratch_bytes), report->modelled_us);
    FOR_EACH (launch, report->launches)
        print_launch(out, launch);
}

static void print_entry(Text *out, const Unit *unit, int index) {
    const Entry *entry = unit->program->entries.items[index];
    EntryTotals totals = entry_totals(unit, index);
    text_printf(out, "\nentry %s: %.3f MFLOP in matmuls\n", entry->name,
                (double)totals.matmul_flops / 1e6);
    print_ports(out, entry, "in", entry->inputs.items, entry->inputs.count);
    print_ports(out, entry, "out", entry->outputs.items, entry->outputs.count);
    FOR_EACH (bound, entry->bounds)
        text_printf(out, "  for %s <= %" PRId64 "\n", bound->name, bound->limit);
    if (unit->cpu_plan)
        print_cpu(out, unit, &unit->cpu_plan->entries[index], totals.cpu_barriers);
    if (unit->cuda_plan)
        print_cuda(out, &unit->cuda_plan->entries[index], &unit->cuda.entries[index]);
}

const char *explain_as_text(const Unit *unit) {
    Text out = {unit->compiler};
    print_heading(&out, unit);
    print_state(&out, unit->program);
    print_bindings(&out, unit->program);
    for (int i = 0; i < unit->program->entries.count; i++)
        print_entry(&out, unit, i);
    return text_string(&out);
}
