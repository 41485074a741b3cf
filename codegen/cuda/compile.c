/* From a scheduled program to what an artifact holds, and to what `polc explain` shows. */
#include "codegen/cuda/emit/source.h"
#include "codegen/cuda/nvrtc.h"

/* Modules compile side by side. One of this much source takes NVRTC about half a second, ten times
 * as long as it takes to start. It does not depend on the cores, and so neither does the artifact.
 */
enum { MODULE_SOURCE_BYTES = 100 << 10 };

typedef struct {
    VEC(const CudaFunction *) functions;
    bool is_compiled;
} Module;

typedef struct {
    const CudaProgram *program;
    VEC(Module) modules;
    int arch_count;
    CudaBinary *binaries; /* As in CudaBuild. */
} Modules;

static CudaBinary *binary_of(const Modules *all, int module, int arch) {
    return &all->binaries[module * all->arch_count + arch];
}

static Modules divide_program(Compiler *c, const CudaProgram *program, int arch_count) {
    Modules all = {program, .arch_count = arch_count};
    PUSH(c, all.modules, (Module){0});
    Text source = {c};
    CudaFunctions functions = cuda_functions(c, program);
    FOR_EACH (function, functions) {
        if (source.size > MODULE_SOURCE_BYTES) {
            PUSH(c, all.modules, (Module){0});
            source.size = 0;
        }
        print_function(&source, function);
        PUSH(c, all.modules.items[all.modules.count - 1].functions, function);
        FOR_EACH (launch, function->copies)
            (*launch)->code.kernel.module = all.modules.count - 1;
    }
    all.binaries = NEW_ARRAY(c, CudaBinary, all.modules.count * arch_count);
    return all;
}

static void compile_modules(Compiler *c, const Modules *all) {
    CudaBinaries wanted = {0};
    for (int i = 0; i < all->modules.count; i++) {
        Module *module = &all->modules.items[i];
        if (module->is_compiled)
            continue;
        module->is_compiled = true;
        Text source = {c};
        print_prelude(&source, i == 0);
        FOR_EACH (function, module->functions)
            print_function(&source, *function);
        for (int arch = 0; arch < all->arch_count; arch++) {
            CudaBinary *binary = binary_of(all, i, arch);
            *binary = (CudaBinary){text_string(&source), all->program->archs.items[arch]};
            PUSH(c, wanted, binary);
        }
    }
    compile_binaries(c, &wanted);
}

static CudaUsage launch_usage(Compiler *c, const Modules *all, const Launch *launch, int arch) {
    return binary_usage(c, binary_of(all, launch->code.kernel.module, arch),
                        launch->code.kernel.name);
}

/* Lets each kernel that spilled, to leave room for a second block, have its SM's registers to
 * itself. */
static void relieve_spills(Compiler *c, const Modules *all) {
    FOR_EACH (list, all->program->entries) {
        FOR_EACH (launch, list->launches) {
            for (int arch = 0; arch < all->arch_count && launch->resident_blocks > 1; arch++) {
                if (launch_usage(c, all, launch, arch).spill_bytes > 0) {
                    launch->resident_blocks = 1;
                    all->modules.items[launch->code.kernel.module].is_compiled = false;
                }
            }
        }
    }
    compile_modules(c, all);
}

void cuda_print_ptx(Text *out, const CudaProgram *program) {
    Modules all = divide_program(out->compiler, program, 1);
    compile_modules(out->compiler, &all);
    for (int i = 0; i < all.modules.count; i++)
        text_printf(out, "%s", all.binaries[i].ptx);
}

static CudaLaunchReport report_launch(Compiler *c, const Modules *all, const Launch *launch) {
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
    for (int i = 0; i < all->arch_count; i++)
        PUSH(c, report.usage, launch_usage(c, all, launch, i));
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
    Modules all = divide_program(c, program, program->archs.count);
    compile_modules(c, &all);
    relieve_spills(c, &all);
    CudaBuild build = {.binaries = all.binaries,
                       .module_count = all.modules.count,
                       .arch_count = all.arch_count,
                       .code = gather_code(c, program),
                       .entries = NEW_ARRAY(c, CudaEntryReport, program->entries.count)};
    CudaEntryReport *report = build.entries;
    FOR_EACH (list, program->entries) {
        *report = (CudaEntryReport){list->plan->schedule.name, list->launch_count,
                                    list->cycles / CYCLES_PER_US};
        FOR_EACH (launch, list->launches)
            if (launch->code.kind != CUDA_LOOP)
                PUSH(c, report->launches, report_launch(c, &all, launch));
        report++;
    }
    return build;
}
