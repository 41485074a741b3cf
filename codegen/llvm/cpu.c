/* Deals a plan's tasks out to modules. */
#include "codegen/llvm/cpu.h"

#include "base/numbers.h"
#include "codegen/llvm/emit/object.h"
#include "codegen/llvm/emit/task.h"

#include <stdlib.h>

enum { KERNELS_PER_MODULE = 24 }; /* Enough to outweigh what LLVM spends on any module. */

typedef struct {
    const Plan *plan;
    Emitter emitters[MAX_MODULES];
    int module_count;
    CpuCode code;
    Text *listing; /* If set, the IR goes here, and no objects are made. */
    char *printed;
} Build;

static Emitter *emptiest_module(Build *build) {
    Emitter *emptiest = build->emitters;
    for (int i = 1; i < build->module_count; i++)
        if (build->emitters[i].instructions < emptiest->instructions)
            emptiest = &build->emitters[i];
    return emptiest;
}

static void emit_stages(Build *build, const Entry *entry, const Stages *stages) {
    Compiler *c = build->emitters->compiler;
    FOR_EACH (stage, *stages) {
        FOR_EACH (task, (*stage)->tasks) {
            const char *symbol = string_format(c, "polc_task_%d", build->code.tasks.count);
            PUSH(c, build->code.tasks, emit_task(emptiest_module(build), entry, *task, symbol));
        }
        for (int i = 0; i < COUNT((*stage)->bodies); i++)
            emit_stages(build, entry, &(*stage)->bodies[i]);
    }
}

static void emit_entry(Build *build, const EntryPlan *plan) {
    emit_stages(build, plan->entry, &plan->prepare);
    emit_stages(build, plan->entry, &plan->stages);
}

static int by_task(const void *a, const void *b) {
    uintptr_t left = (uintptr_t)((const CpuTaskCode *)a)->task;
    uintptr_t right = (uintptr_t)((const CpuTaskCode *)b)->task;
    return (left > right) - (left < right);
}

static void build_modules(Compiler *c, void *context) {
    Build *build = context;
    for (int i = 0; i < build->plan->program->entries.count; i++)
        emit_entry(build, &build->plan->entries[i]);
    emit_entry(build, &build->plan->init);
    if (build->listing) {
        finish_modules(build->emitters, 1, NULL);
        build->printed = LLVMPrintModuleToString(build->emitters->module);
        text_printf(build->listing, "%s", build->printed);
        return;
    }
    CpuCode *code = &build->code;
    code->objects.items = NEW_ARRAY(c, CpuObject, build->module_count);
    code->objects.count = code->objects.capacity = build->module_count;
    finish_modules(build->emitters, build->module_count, code->objects.items);
    code->by_task = COPY_ARRAY(c, code->tasks.items, code->tasks.count);
    qsort(code->by_task, (size_t)code->tasks.count, sizeof *code->by_task, by_task);
}

static void run_build(Compiler *c, const CpuMachine *machine, Build *build) {
    for (int i = 0; i < build->module_count; i++) {
        build->emitters[i] =
            (Emitter){c, machine, .all = build->emitters, .all_count = build->module_count};
        emitter_open(&build->emitters[i]);
    }
    bool succeeded = compiler_try(c, build_modules, build);
    LLVMDisposeMessage(build->printed);
    for (int i = 0; i < build->module_count; i++)
        emitter_close(&build->emitters[i]);
    if (!succeeded)
        fail_with(c, c->error);
}

CpuCode cpu_compile(Compiler *c, const CpuMachine *machine, const Plan *plan) {
    int kernels = plan->init.kernel_count;
    for (int i = 0; i < plan->program->entries.count; i++)
        kernels += plan->entries[i].kernel_count;
    /* Not by the number of cores, so that an artifact is the same file wherever it is made. */
    Build build = {plan,
                   .module_count = (int)min_i64(MAX_MODULES, 1 + kernels / KERNELS_PER_MODULE)};
    run_build(c, machine, &build);
    return build.code;
}

const CpuTaskCode *cpu_task_code(const CpuCode *code, const Task *task) {
    return bsearch(&(CpuTaskCode){task}, code->by_task, (size_t)code->tasks.count,
                   sizeof *code->by_task, by_task);
}

void cpu_print_llvm(Text *out, const CpuMachine *machine, const Plan *plan) {
    run_build(out->compiler, machine, &(Build){plan, .module_count = 1, .listing = out});
}
