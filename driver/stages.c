/* What --emit prints. */
#include "driver/model.h"

#include "ir/plan/print.h"
#include "passes/pipeline.h"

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

static void print_for_cpu(Text *out, const Optimised *model) {
    Compiler *c = out->compiler;
    if (!model->machine)
        fail_at(c, NULL, "--emit llvm needs the CPU back end among the targets");
    cpu_print_llvm(out, model->machine, plan_model(c, model, ON_CPU, NULL).cpu);
}

static void print_for_cuda(Text *out, const Optimised *model, const char *stage) {
    Compiler *c = out->compiler;
    require_cuda(c);
    if (!model->gpu)
        fail_at(c, NULL, "--emit %s needs the CUDA back end among the targets", stage);
    const Plan *plan = plan_model(c, model, ON_CUDA, NULL).cuda;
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
    if (strcmp(stage, "schedule") == 0)
        return schedules_text(c, &model, plan_model(c, &model, model.targets, NULL));
    if (is_named_by(plan_step, stage)) {
        Plans plans = plan_model(c, &model, model.machine ? ON_CPU : ON_CUDA, stage);
        plan_print(&out, model.machine ? plans.cpu : plans.cuda);
    } else if (strcmp(stage, "llvm") == 0) {
        print_for_cpu(&out, &model);
    } else {
        print_for_cuda(&out, &model, stage);
    }
    return text_string(&out);
}
