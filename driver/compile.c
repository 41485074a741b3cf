#include "driver/compile.h"

#include "base/numbers.h"
#include "codegen/artifact/describe.h"
#include "codegen/artifact/header.h"
#include "codegen/artifact/names.h"
#include "codegen/artifact/tables.h"
#include "driver/explain/explain.h"
#include "ir/plan/print.h"
#include "passes/pipeline.h"
#include "passes/plan/planner.h"

#include <strings.h>

/* A program that has been through the passes. */
typedef struct {
    const CompileOptions *options;
    unsigned targets;
    const CpuMachine *machine; /* NULL without the CPU among the targets. */
    const char *architecture;
    Sources sources;
    Program *program;
} Optimised;

unsigned available_targets(void) {
#ifdef POLC_HAVE_CUDA
    return TARGET_CPU | TARGET_CUDA;
#else
    return TARGET_CPU;
#endif
}

static const char *cpu_name(const CompileOptions *options) {
    return options->cpu ? options->cpu : "native";
}

static void choose_targets(Compiler *c, Optimised *model) {
    unsigned wanted = model->options->targets;
    if (wanted & ~available_targets())
        fail_at(c, NULL, "this polc was built without the CUDA toolkit; use --target cpu");
    if (wanted != TARGET_CUDA)
        model->machine = cpu_machine(c, cpu_name(model->options));
    model->architecture = model->machine ? cpu_architecture(model->machine) : POLC_ARCHITECTURE;
    bool is_cross = strcmp(model->architecture, POLC_ARCHITECTURE) != 0;
    if (is_cross && (wanted & TARGET_CUDA))
        fail_at(c, NULL, "an artifact for %s can hold only CPU code; use --target cpu",
                model->architecture);
    model->targets = wanted ? wanted : is_cross ? TARGET_CPU : available_targets();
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
           (options->frontend.guard ? POLC_GUARD : 0) | (options->cuda.allow_tf32 ? POLC_TF32 : 0);
}

static uint64_t hash_string(uint64_t hash, const char *text) {
    return hash_bytes(hash, text, strlen(text) + 1);
}

/* Ranks keep the same bits only if all of this is the same. Paths and the name may differ. */
static uint64_t fingerprint_of(const Optimised *model, const polc_info *info) {
    uint64_t hash = hash_string(HASH_START, info->compiler_version);
    hash = hash_int(hash_int(hash, info->features), model->options->cuda.schedule);
    hash = hash_string(hash_string(hash, model->architecture),
                       model->machine ? cpu_required_features(model->machine) : "");
    for (int32_t i = 0; i < info->source_count; i++)
        hash = hash_string(hash, info->sources[i]->text);
    for (int32_t i = 0; i < info->define_count; i++)
        hash = hash_string(hash, info->defines[i]);
    return hash;
}

static const polc_info *describe(Compiler *c, const Optimised *model) {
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
    info->fingerprint = fingerprint_of(model, info);
    return info;
}

static const Plan *plan_for_cpu(Compiler *c, const Optimised *model) {
    return plan_program(c, model->program, cpu_target(model->machine));
}

static Unit run_back_ends(Compiler *c, const Optimised *model) {
    Unit unit = {c, model->program, describe(c, model)};
    if (model->targets & TARGET_CPU) {
        unit.cpu_name = cpu_name(model->options);
        unit.cpu_features = cpu_required_features(model->machine);
        unit.cpu_plan = plan_for_cpu(c, model);
        unit.cpu = cpu_compile(c, model->machine, unit.cpu_plan);
    }
#ifdef POLC_HAVE_CUDA
    if (model->targets & TARGET_CUDA) {
        const CudaProgram *program = cuda_schedule(c, model->program, &model->options->cuda);
        unit.cuda_plan = cuda_plan(program);
        unit.cuda = cuda_compile(c, program);
    }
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

static const char *const late_stages[] = {"plan", "llvm", "cuda-plan", "cuda", "ptx", NULL};

const char *compile_stage(int index) {
    int passes = 0;
    while (pipeline_stage(passes))
        passes++;
    return index < passes ? pipeline_stage(index) : late_stages[index - passes];
}

static void print_for_cuda(Text *out, const Optimised *model, const char *stage) {
    Compiler *c = out->compiler;
    if (!(model->targets & TARGET_CUDA))
        fail_at(c, NULL, "--emit %s needs the CUDA back end among the targets", stage);
#ifdef POLC_HAVE_CUDA
    const CudaProgram *program = cuda_schedule(c, model->program, &model->options->cuda);
    if (strcmp(stage, "cuda") == 0)
        cuda_print_source(out, program);
    else if (strcmp(stage, "ptx") == 0)
        cuda_print_ptx(out, program);
    else
        plan_print(out, cuda_plan(program));
#endif
}

const char *compile_to_text(Compiler *c, const CompileOptions *options, const char *stage) {
    Text out = {c};
    Optimised model = optimise(c, options, stage, &out);
    for (int i = 0; pipeline_stage(i); i++)
        if (strcmp(pipeline_stage(i), stage) == 0)
            return text_string(&out);
    bool is_llvm = strcmp(stage, "llvm") == 0;
    if (is_llvm && !model.machine)
        fail_at(c, NULL, "--emit llvm needs the CPU back end among the targets");
    if (is_llvm)
        cpu_print_llvm(&out, model.machine, plan_for_cpu(c, &model));
    else if (strcmp(stage, "plan") == 0 && model.machine)
        plan_print(&out, plan_for_cpu(c, &model));
    else
        print_for_cuda(&out, &model, stage);
    return text_string(&out);
}
