/* From a scheduled program to what an artifact holds, and to what `polc explain` shows. */
#include "codegen/cuda/nvrtc.h"
#include "codegen/cuda/schedule/launch.h"

static CudaModule *compile_source(Compiler *c, const CudaProgram *program, int arch_count) {
    Text source = {c};
    cuda_print_source(&source, program);
    return compile_modules(c, text_string(&source), program->archs.items, arch_count);
}

/* Lets each kernel that spilled, to leave room for a second block, have its SM's registers to
 * itself. Returns whether there was one. */
static bool relieve_spills(Compiler *c, const CudaProgram *program, const CudaModule *modules) {
    bool any = false;
    FOR_EACH (list, program->entries) {
        FOR_EACH (launch, list->launches) {
            for (int i = 0; i < program->archs.count && launch->resident_blocks > 1; i++) {
                if (module_usage(c, &modules[i], launch->code.kernel.name).spill_bytes > 0) {
                    launch->resident_blocks = 1;
                    any = true;
                }
            }
        }
    }
    return any;
}

void cuda_print_ptx(Text *out, const CudaProgram *program) {
    text_printf(out, "%s", compile_source(out->compiler, program, 1)->ptx);
}

static CudaLaunchReport report_launch(Compiler *c, const CudaProgram *program,
                                      const CudaModule *modules, const Launch *launch) {
    CudaLaunchReport report = {
        .name = launch->code.kind == CUDA_GEMM ? "cublas" : "nccl",
        .repeats = launch->repeats,
        .modelled_us = launch->cycles / CYCLES_PER_US,
    };
    FOR_EACH (kernel, launch->kernels)
        PUSH(c, report.kernels, *kernel);
    if (launch->code.kind != CUDA_KERNEL)
        return report;
    report.name = launch->code.kernel.name;
    report.blocks = launch->code.kernel.blocks;
    report.threads = THREADS;
    report.shared_bytes = launch->code.kernel.shared_bytes;
    for (int i = 0; i < program->archs.count; i++)
        PUSH(c, report.usage, module_usage(c, &modules[i], report.name));
    return report;
}

static const CudaEntry *gather_code(Compiler *c, const CudaProgram *program) {
    VEC(CudaEntry) entries = {0};
    FOR_EACH (list, program->entries) {
        VEC(CudaLaunch) launches = {0};
        FOR_EACH (launch, list->launches)
            PUSH(c, launches, launch->code);
        CudaEntry entry = list->code;
        entry.launches = launches.items;
        entry.launch_count = launches.count;
        PUSH(c, entries, entry);
    }
    return entries.items;
}

CudaBuild cuda_compile(Compiler *c, const CudaProgram *program) {
    const CudaModule *modules = compile_source(c, program, program->archs.count);
    if (relieve_spills(c, program, modules))
        modules = compile_source(c, program, program->archs.count);
    CudaBuild build = {.modules = modules,
                       .module_count = program->archs.count,
                       .allows_tf32 = program->allow_tf32,
                       .code = gather_code(c, program),
                       .entries = NEW_ARRAY(c, CudaEntryReport, program->entries.count)};
    CudaEntryReport *report = build.entries;
    FOR_EACH (list, program->entries) {
        *report =
            (CudaEntryReport){list->schedule, list->launch_count, list->cycles / CYCLES_PER_US};
        FOR_EACH (launch, list->launches)
            if (launch->code.kind != CUDA_LOOP)
                PUSH(c, report->launches, report_launch(c, program, modules, launch));
        report++;
    }
    return build;
}
