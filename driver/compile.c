#include "driver/model.h"

#include "base/numbers.h"
#include "codegen/artifact/describe.h"
#include "codegen/artifact/header.h"
#include "codegen/artifact/names.h"
#include "codegen/artifact/tables.h"
#include "driver/explain/explain.h"
#include "passes/pipeline.h"

#include <strings.h>

Devices available_targets(void) {
#ifdef POLC_HAVE_CUDA
    return ON_CPU | (cuda_can_compile() ? ON_CUDA : 0);
#else
    return ON_CPU;
#endif
}

void require_cuda(Compiler *c) {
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
    Devices wanted = model->options->targets;
    if (wanted & ON_CUDA)
        require_cuda(c);
    if (wanted != ON_CUDA)
        model->machine = cpu_machine(c, cpu_name(model->options));
    model->architecture = model->machine ? cpu_architecture(model->machine) : POLC_ARCHITECTURE;
    bool is_cross = strcmp(model->architecture, POLC_ARCHITECTURE) != 0;
    if (is_cross && (wanted & ON_CUDA))
        fail_at(c, NULL, "an artifact for %s can hold only CPU code; use --target cpu",
                model->architecture);
    model->targets = wanted ? wanted : is_cross ? ON_CPU : available_targets();
#ifdef POLC_HAVE_CUDA
    if (model->targets & ON_CUDA)
        model->gpu = cuda_machine(c, &model->options->cuda);
#endif
}

static const char *symbol_prefix(Compiler *c, const char *wanted) {
    const char *name = c_identifier(c, wanted);
    bool is_ours = strncasecmp(name, "polc", 4) == 0 && (!name[4] || name[4] == '_');
    return is_ours ? string_format(c, "m_%s", name) : name;
}

static uint32_t features_of(const Optimised *model) {
    const CompileOptions *options = model->options;
    return (model->targets & ON_CPU ? POLC_HAS_CPU : 0) |
           (model->targets & ON_CUDA ? POLC_HAS_CUDA : 0) |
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
    info->features |= features_of(model);
    info->sources = sources.items;
    info->source_count = sources.count;
    info->defines = defines;
    info->define_count = frontend->define_count;
    return info;
}

Optimised optimise(Compiler *c, const CompileOptions *options, const char *dump_after, Text *dump) {
    Optimised model = {options};
    choose_targets(c, &model);
    model.program = frontend_compile(c, options->path, &options->frontend, &model.sources);
    model.program->population = options->population;
    run_pipeline(c, model.program, &(PipelineOptions){options->frontend.guard, dump_after, dump});
    model.constants = gather_constants(c, model.program);
    model.info = describe(c, &model);
    return model;
}

PlanRequest plan_request(const Optimised *model, Devices device) {
    PlanRequest request = {model->program, model->constants,
                           .verify = model->options->verify_plans};
    if (device == ON_CPU && model->machine)
        request.target = cpu_target(model->machine);
#ifdef POLC_HAVE_CUDA
    if (device == ON_CUDA && model->gpu)
        request.target = cuda_target(model->gpu);
#endif
    return request;
}

Plans plan_model(Compiler *c, const Optimised *model, Devices devices, const char *stop_after) {
    PlanRequest cpu = plan_request(model, ON_CPU), cuda = plan_request(model, ON_CUDA);
    cpu.stop_after = cuda.stop_after = stop_after;
    ScheduleContext context = {model->program, model->info->signature, cpu.target, cuda.target};
    ScheduleChoice choice = schedule_choice(c, model->options->schedule, &context);
    Plans plans = {.schedule_file = choice.file};
    if (devices & ON_CPU)
        plans.cpu = plan_program(c, &cpu, &choice);
    if (devices & ON_CUDA)
        plans.cuda = plan_program(c, &cuda, &choice);
    return plans;
}

static void print_schedules_of(Text *out, const Plan *plan, Devices device) {
    for (int i = 0; plan && i < plan->program->entries.count; i++)
        print_entry_schedule(
            out, &(EntrySchedule){device, plan->entries[i].entry, plan->entries[i].schedule});
}

const char *schedules_text(Compiler *c, const Optimised *model, Plans plans) {
    Text out = {c};
    print_schedule_heading(&out, model->info->signature);
    print_schedules_of(&out, plans.cpu, ON_CPU);
    print_schedules_of(&out, plans.cuda, ON_CUDA);
    return text_string(&out);
}

CompiledModel build_model(Compiler *c, const Optimised *model, Plans plans) {
    link_require_runtime(c, model->architecture);
    polc_info *info = COPY_ARRAY(c, model->info, 1);
    info->fingerprint = fingerprint_of(model, info, schedules_text(c, model, plans));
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
    LinkInputs inputs = {model->architecture, {c}};
    tables_write(&unit, &inputs);
    Text artifact = link_artifact(c, &inputs), header = {c};
    header_print(&header, model->program, unit.info);
    return (CompiledModel){artifact.data, artifact.size, text_string(&header), model->sources};
}

CompiledModel compile_model(Compiler *c, const CompileOptions *options) {
    Optimised model = optimise(c, options, NULL, NULL);
    Plans plans = plan_model(c, &model, model.targets, NULL);
    CompiledModel compiled = build_model(c, &model, plans);
    if (plans.schedule_file)
        PUSH(c, compiled.sources, plans.schedule_file);
    return compiled;
}
