#include "codegen/cuda/nvrtc.h"

#include <nvrtc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *source;
    CudaModule *module;
    nvrtcProgram program;
    nvrtcResult result;
    pthread_t thread;
    bool has_thread;
} Job;

typedef struct {
    Job *jobs;
    int count;
} Jobs;

static void *run_job(void *context) {
    Job *job = context;
    char arch[32];
    snprintf(arch, sizeof arch, "--gpu-architecture=sm_%d", job->module->arch);
    /* Without --fmad=false ptxas would fuse operations; without --no-cache NVRTC would load the
     * driver. */
    const char *options[] = {arch,        "--std=c++17",        "--fmad=false",      "--no-cache",
                             "--minimal", "--ptxas-options=-v", "--disable-warnings"};
    job->result = nvrtcCreateProgram(&job->program, job->source, "model.cu", 0, NULL, NULL);
    if (job->result == NVRTC_SUCCESS)
        job->result = nvrtcCompileProgram(job->program, COUNT(options), options);
    return NULL;
}

static const char *fetch(Compiler *c, const Job *job,
                         nvrtcResult (*get_size)(nvrtcProgram, size_t *),
                         nvrtcResult (*get)(nvrtcProgram, char *), size_t *out_size) {
    nvrtcResult result = get_size(job->program, out_size);
    char *bytes = NULL;
    if (result == NVRTC_SUCCESS) {
        bytes = compiler_alloc(c, *out_size + 1, 1);
        result = get(job->program, bytes);
    }
    if (result != NVRTC_SUCCESS)
        fail_internal(c, "NVRTC failed: %s", nvrtcGetErrorString(result));
    return bytes;
}

static void collect(Compiler *c, void *context) {
    const Jobs *all = context;
    for (const Job *job = all->jobs; job < all->jobs + all->count; job++) {
        CudaModule *module = job->module;
        size_t log_size;
        module->log = fetch(c, job, nvrtcGetProgramLogSize, nvrtcGetProgramLog, &log_size);
        if (job->result != NVRTC_SUCCESS)
            fail_internal(c, "NVRTC failed for sm_%d: %s\n%.2000s", module->arch,
                          nvrtcGetErrorString(job->result), module->log);
        module->ptx = fetch(c, job, nvrtcGetPTXSize, nvrtcGetPTX, &module->ptx_size);
        module->cubin = fetch(c, job, nvrtcGetCUBINSize, nvrtcGetCUBIN, &module->cubin_size);
    }
}

CudaModule *compile_modules(Compiler *c, const char *source, const int *archs, int count) {
    CudaModule *modules = NEW_ARRAY(c, CudaModule, count);
    Job *jobs = NEW_ARRAY(c, Job, count);
    for (int i = 0; i < count; i++) {
        modules[i].arch = archs[i];
        jobs[i] = (Job){source, &modules[i]};
        if (i > 0)
            jobs[i].has_thread = pthread_create(&jobs[i].thread, NULL, run_job, &jobs[i]) == 0;
    }
    for (Job *job = jobs; job < jobs + count; job++) {
        if (job->has_thread)
            pthread_join(job->thread, NULL);
        else
            run_job(job);
    }
    bool succeeded = compiler_try(c, collect, &(Jobs){jobs, count});
    for (Job *job = jobs; job < jobs + count; job++)
        if (job->program)
            nvrtcDestroyProgram(&job->program);
    if (!succeeded)
        fail_with(c, c->error);
    return modules;
}

/* The number that ends just before `label`. */
static int64_t number_before(Compiler *c, const char *text, const char *label) {
    const char *digit = text ? strstr(text, label) : NULL;
    if (!digit)
        fail_internal(c, "the assembler did not report%s", label);
    while (digit > text && digit[-1] >= '0' && digit[-1] <= '9')
        digit--;
    return strtoll(digit, NULL, 10);
}

CudaUsage module_usage(Compiler *c, const CudaModule *module, const char *kernel_name) {
    const char *report = strstr(module->log, string_format(c, "entry function '%s'", kernel_name));
    return (CudaUsage){
        .arch = string_format(c, "sm_%d", module->arch),
        .registers = (int)number_before(c, report, " registers"),
        .spill_bytes = number_before(c, report, " bytes spill stores"),
    };
}
