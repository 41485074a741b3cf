#include "driver/compile.h"

#include "base/numbers.h"
#include "codegen/artifact/describe.h"
#include "codegen/artifact/header.h"
#include "codegen/artifact/names.h"
#include "codegen/artifact/tables.h"
#include "driver/choose.h"
#include "driver/explain/explain.h"
#include "ir/plan/print.h"
#include "passes/pipeline.h"

#include <strings.h>

/* A program that has been through the passes. */
typedef struct {
    const CompileOptions *options;
    unsigned targets;
    const CpuMachine *machine; /* NULL without the CPU among the targets. */
    const CudaMachine *gpu;    /* Likewise. */
    const char *architecture;
    Sources sources;
    Program *program;
} Optimised;

/* One for each target that has been asked for, or NULL. */
typedef struct {
    const Plan *cpu, *cuda;
} Plans;

unsigned available_targets(void) {
#ifdef POLC_HAVE_CUDA
    return TARGET_CPU | (cuda_can_compile() ? TARGET_CUDA : 0);
#else
    return TARGET_CPU;
#endif
}

static void require_cuda(Compiler *c) {
#ifdef POLC_HAVE_CUDA
    cuda_require_compiler(c);
#else
    fail_at(c, NULL,
            "this polc was built without CUDA; install the CUDA 13 toolkit and build it again");
#endif
}

static const char *cpu_name(const CompileOptions *options) {
    return options->cpu ? options->cpu : "native";
}

static void choose_targets(Compiler *c, Optimised *model) {
    unsigned wanted = model->options->targets;
    if (wanted & TARGET_CUDA)
        require_cuda(c);
    if (wanted != TARGET_CUDA)
        model->machine = cpu_machine(c, cpu_name(model->options));
    model->architecture = model->machine ? cpu_architecture(model->machine) : POLC_ARCHITECTURE;
    bool is_cross = strcmp(model->architecture, POLC_ARCHITECTURE) != 0;
    if (is_cross && (wanted & TARGET_CUDA))
        fail_at(c, NULL, "an artifact for %s can hold only CPU code; use --target cpu",
                model->architecture);
    model->targets = wanted ? wanted : is_cross ? TARGET_CPU : available_targets();
#ifdef POLC_HAVE_CUDA
    if (model->targets & TARGET_CUDA)
        model->gpu = cuda_machine(c, &model->options->cuda);
#endif
}

static Optimised optimise(Compiler *c, const CompileOptions *options, const char *dump_after,
                          Text *dump) {
    Optimised model = {options};
    choose_targets(c, &model);
    model.program = frontend_compile(c, options->path, &options->frontend, &model.sources);
    run_pipeline(c, model.program, &(PipelineOptions){options->frontend.guard, dump_after, dump});
    return model;
}

static const char *symbol_prefix(Compiler *c, const char *wanted) {
    const char *name = c_identifier(c, wanted);
    bool is_ours = strncasecmp(name, "polc", 4) == 0 && (!name[4] || name[4] == '_');
    return is_ours ? string_format(c, "m_%s", name) : name;
}

static uint32_t features_of(const Optimised *model) {
    const CompileOptions *options = model->options;
    return (model->targets & TARGET_CPU ? POLC_HAS_CPU : 0) |
           (model->targets & TARGET_CUDA ? POLC_HAS_CUDA : 0) |
           (options->frontend.data_parallel ? POLC_DATA_PARALLEL : 0) |
           (options->frontend.guard ? POLC_GUARD : 0) |
           (options->cuda.precision != CUDA_FLOAT32 ? POLC_TF32 : 0) |
           (options->cuda.precision == CUDA_BF16 ? POLC_BF16 : 0);
}

static uint64_t hash_string(uint64_t hash, const char *text) {
    return hash_bytes(hash, text, strlen(text) + 1);
}

/* Ranks keep the same bits only if all of this is the same. Paths and the name may differ. */
static uint64_t fingerprint_of(const Optimised *model, const polc_info *info,
                               const char *schedules) {
    uint64_t hash = hash_string(HASH_START, info->compiler_version);
    hash = hash_string(hash_int(hash, info->features), schedules);
    hash = hash_string(hash_string(hash, model->architecture),
                       model->machine ? cpu_required_features(model->machine) : "");
    for (int32_t i = 0; i < info->source_count; i++)
        hash = hash_string(hash, info->sources[i]->text);
    for (int32_t i = 0; i < info->define_count; i++)
        hash = hash_string(hash, info->defines[i]);
    return hash;
}

static polc_info *describe(Compiler *c, const Optimised *model) {
    const FrontendOptions *frontend = &model->options->frontend;
    polc_info *info = describe_program(c, model->program, symbol_prefix(c, model->options->name));
    VEC(const polc_source_info *) sources = {0};
    FOR_EACH (source, model->sources) {
        polc_source_info kept = {(*source)->path, (*source)->text};
        PUSH(c, sources, COPY_ARRAY(c, &kept, 1));
    }
    const char **defines = NEW_ARRAY(c, const char *, frontend->define_count);
    for (int i = 0; i < frontend->define_count; i++)
        defines[i] =
            string_format(c, "%s=%s", frontend->defines[i].name, frontend->defines[i].value);
    info->features = features_of(model);
    info->sources = sources.items;
    info->source_count = sources.count;
    info->defines = defines;
    info->define_count = frontend->define_count;
    return info;
}

static ScheduleContext schedule_context(const Optimised *model, const polc_info *info) {
    ScheduleContext context = {model->program, info->signature,
                               model->machine ? cpu_target(model->machine) : NULL};
#ifdef POLC_HAVE_CUDA
    context.cuda = model->gpu ? cuda_target(model->gpu) : NULL;
#endif
    return context;
}

static Plans plan_for(Compiler *c, const Optimised *model, const polc_info *info, unsigned targets,
                      const char *stop_after) {
    ScheduleContext context = schedule_context(model, info);
    ScheduleChoice choice = schedule_choice(c, model->options->schedule, &context);
    PlanRequest request = {model->program, gather_constants(c, model->program), context.cpu,
                           model->options->verify_plans, stop_after};
    Plans plans = {targets & TARGET_CPU ? plan_program(c, &request, &choice) : NULL};
    request.target = context.cuda;
    plans.cuda = targets & TARGET_CUDA ? plan_program(c, &request, &choice) : NULL;
    return plans;
}

static void print_schedules_of(Text *out, const Plan *plan, Devices device) {
    for (int i = 0; plan && i < plan->program->entries.count; i++)
        print_entry_schedule(
            out, &(EntrySchedule){device, plan->entries[i].entry, plan->entries[i].schedule});
}

static const char *schedules_text(Compiler *c, const polc_info *info, Plans plans) {
    Text out = {c};
    print_schedule_heading(&out, info->signature);
    print_schedules_of(&out, plans.cpu, ON_CPU);
    print_schedules_of(&out, plans.cuda, ON_CUDA);
    return text_string(&out);
}

static Unit run_back_ends(Compiler *c, const Optimised *model) {
    polc_info *info = describe(c, model);
    Plans plans = plan_for(c, model, info, model->targets, NULL);
    info->fingerprint = fingerprint_of(model, info, schedules_text(c, info, plans));
    Unit unit = {c, model->program, info, .cpu_plan = plans.cpu, .cuda_plan = plans.cuda};
    if (plans.cpu) {
        unit.cpu_name = cpu_name(model->options);
        unit.cpu_features = cpu_required_features(model->machine);
        unit.cpu = cpu_compile(c, model->machine, plans.cpu);
    }
#ifdef POLC_HAVE_CUDA
    if (plans.cuda)
        unit.cuda = cuda_compile(c, cuda_program(c, model->gpu, plans.cuda));
#endif
    unit.info = explained_info(&unit);
    return unit;
}

CompiledModel compile_model(Compiler *c, const CompileOptions *options) {
    Optimised model = optimise(c, options, NULL, NULL);
    link_require_runtime(c, model.architecture);
    Unit unit = run_back_ends(c, &model);
    LinkInputs inputs = {model.architecture, {c}};
    tables_write(&unit, &inputs);
    Text artifact = link_artifact(c, &inputs), header = {c};
    header_print(&header, model.program, unit.info);
    return (CompiledModel){artifact.data, artifact.size, text_string(&header), model.sources};
}

static int count_names(const char *(*name_of)(int index)) {
    int count = 0;
    while (name_of(count))
        count++;
    return count;
}

static bool is_named_by(const char *(*name_of)(int index), const char *stage) {
    for (int i = 0; name_of(i); i++)
        if (strcmp(name_of(i), stage) == 0)
            return true;
    return false;
}

const char *compile_stage(int index) {
    static const char *const late_stages[] = {"schedule", "llvm", "cuda-plan", "cuda", "ptx", NULL};
    int passes = count_names(pipeline_stage), steps = count_names(plan_step);
    if (index < passes)
        return pipeline_stage(index);
    return index < passes + steps ? plan_step(index - passes) : late_stages[index - passes - steps];
}

static void print_for_cpu(Text *out, const Optimised *model, const polc_info *info) {
    Compiler *c = out->compiler;
    if (!model->machine)
        fail_at(c, NULL, "--emit llvm needs the CPU back end among the targets");
    cpu_print_llvm(out, model->machine, plan_for(c, model, info, TARGET_CPU, NULL).cpu);
}

static void print_for_cuda(Text *out, const Optimised *model, const polc_info *info,
                           const char *stage) {
    Compiler *c = out->compiler;
    require_cuda(c);
    if (!model->gpu)
        fail_at(c, NULL, "--emit %s needs the CUDA back end among the targets", stage);
    const Plan *plan = plan_for(c, model, info, TARGET_CUDA, NULL).cuda;
    if (strcmp(stage, "cuda-plan") == 0)
        plan_print(out, plan);
#ifdef POLC_HAVE_CUDA
    else if (strcmp(stage, "cuda") == 0)
        cuda_print_source(out, cuda_program(c, model->gpu, plan));
    else
        cuda_print_ptx(out, cuda_program(c, model->gpu, plan));
#endif
}

const char *compile_to_text(Compiler *c, const CompileOptions *options, const char *stage) {
    Text out = {c};
    Optimised model = optimise(c, options, stage, &out);
    if (is_named_by(pipeline_stage, stage))
        return text_string(&out);
    const polc_info *info = describe(c, &model);
    if (strcmp(stage, "schedule") == 0)
        return schedules_text(c, info, plan_for(c, &model, info, model.targets, NULL));
    if (is_named_by(plan_step, stage)) {
        Plans plans = plan_for(c, &model, info, model.machine ? TARGET_CPU : TARGET_CUDA, stage);
        plan_print(&out, model.machine ? plans.cpu : plans.cuda);
    } else if (strcmp(stage, "llvm") == 0) {
        print_for_cpu(&out, &model, info);
    } else {
        print_for_cuda(&out, &model, info, stage);
    }
    return text_string(&out);
}
