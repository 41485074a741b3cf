#include "codegen/cuda/nvrtc.h"

#include "base/parallel.h"
#include "runtime/cuda/library.h"

#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NVRTC_FUNCTIONS(X)                                                                         \
    X(nvrtcCreateProgram)                                                                          \
    X(nvrtcCompileProgram)                                                                         \
    X(nvrtcDestroyProgram)                                                                         \
    X(nvrtcGetErrorString)                                                                         \
    X(nvrtcGetProgramLogSize)                                                                      \
    X(nvrtcGetProgramLog)                                                                          \
    X(nvrtcGetPTXSize)                                                                             \
    X(nvrtcGetPTX)                                                                                 \
    X(nvrtcGetCUBINSize)                                                                           \
    X(nvrtcGetCUBIN)

typedef struct {
    NVRTC_FUNCTIONS(SYMBOL_FIELD)
} Nvrtc;

#define NVRTC_SYMBOL(function) {SYMBOL_NAME(function), offsetof(Nvrtc, function)},

static bool load_nvrtc(Nvrtc *nvrtc, polc_status *status) {
    static const Symbol symbols[] = {NVRTC_FUNCTIONS(NVRTC_SYMBOL)};
    static const Library library = {
        "libnvrtc.so.13",
        "cu13/lib",
        "run `pip install 'nvidia-cuda-nvrtc>=13,<14'`, or install the CUDA 13 toolkit",
        symbols,
        COUNT(symbols),
        POLC_TOOLKIT_LIBRARIES};
    return library_load(&library, nvrtc, status);
}

bool cuda_can_compile(void) {
    return load_nvrtc(&(Nvrtc){0}, &(polc_status){0});
}

static Nvrtc require_nvrtc(Compiler *c) {
    Nvrtc nvrtc;
    polc_status status;
    if (!load_nvrtc(&nvrtc, &status))
        fail_at(c, NULL, "%s", status.message);
    return nvrtc;
}

void cuda_require_compiler(Compiler *c) {
    require_nvrtc(c);
}

typedef struct {
    const Nvrtc *nvrtc;
    CudaBinary *binary;
    nvrtcProgram program;
    nvrtcResult result;
} Job;

typedef struct {
    Job *jobs;
    int count;
} Jobs;

static void run_job(void *context) {
    Job *job = context;
    char arch[32];
    snprintf(arch, sizeof arch, "--gpu-architecture=sm_%d", job->binary->arch);
    /* Without --fmad=false ptxas would fuse operations; without --no-cache NVRTC would load the
     * driver. */
    const char *options[] = {arch,        "--std=c++17",        "--fmad=false",      "--no-cache",
                             "--minimal", "--ptxas-options=-v", "--disable-warnings"};
    job->result = job->nvrtc->nvrtcCreateProgram(&job->program, job->binary->source, "model.cu", 0,
                                                 NULL, NULL);
    if (job->result == NVRTC_SUCCESS)
        job->result = job->nvrtc->nvrtcCompileProgram(job->program, COUNT(options), options);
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
        fail_internal(c, "NVRTC failed: %s", job->nvrtc->nvrtcGetErrorString(result));
    return bytes;
}

static void collect(Compiler *c, void *context) {
    const Jobs *all = context;
    for (const Job *job = all->jobs; job < all->jobs + all->count; job++) {
        CudaBinary *binary = job->binary;
        size_t log_size;
        binary->log = fetch(c, job, job->nvrtc->nvrtcGetProgramLogSize,
                            job->nvrtc->nvrtcGetProgramLog, &log_size);
        if (job->result != NVRTC_SUCCESS)
            fail_internal(c, "NVRTC failed for sm_%d: %s\n%.2000s", binary->arch,
                          job->nvrtc->nvrtcGetErrorString(job->result), binary->log);
        binary->ptx =
            fetch(c, job, job->nvrtc->nvrtcGetPTXSize, job->nvrtc->nvrtcGetPTX, &binary->ptx_size);
        binary->cubin = fetch(c, job, job->nvrtc->nvrtcGetCUBINSize, job->nvrtc->nvrtcGetCUBIN,
                              &binary->cubin_size);
    }
}

void compile_binaries(Compiler *c, const CudaBinaries *binaries) {
    Nvrtc nvrtc = require_nvrtc(c);
    int count = binaries->count;
    Job *jobs = NEW_ARRAY(c, Job, count);
    for (int i = 0; i < count; i++)
        jobs[i] = (Job){&nvrtc, binaries->items[i]};
    run_in_parallel(run_job, jobs, count, sizeof *jobs);
    bool succeeded = compiler_try(c, collect, &(Jobs){jobs, count});
    for (Job *job = jobs; job < jobs + count; job++)
        if (job->program)
            nvrtc.nvrtcDestroyProgram(&job->program);
    if (!succeeded)
        fail_with(c, c->error);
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

/* The log has a report for each kernel, which goes on to the functions that it calls. */
CudaUsage binary_usage(Compiler *c, const CudaBinary *binary, const char *kernel_name) {
    static const char spills[] = " bytes spill stores";
    const char *report = strstr(binary->log, string_format(c, "entry function '%s'", kernel_name));
    CudaUsage usage = {string_format(c, "sm_%d", binary->arch),
                       (int)number_before(c, report, " registers")};
    const char *next = strstr(report + 1, "entry function");
    for (const char *found; (found = strstr(report, spills)) && (!next || found < next);
         report = found + 1)
        usage.spill_bytes += number_before(c, report, spills);
    return usage;
}
