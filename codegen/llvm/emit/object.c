#include "codegen/llvm/emit/object.h"

#include "base/parallel.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdio.h>

/* The code comes vectorised and with its invariants hoisted, so there is little left to do. */
#define PASSES "function(mem2reg,early-cse)"

/* It runs on a thread of its own, and so must not use the Compiler. */
typedef struct {
    LLVMModuleRef module;
    LLVMTargetMachineRef machine;
    bool wants_object;
    LLVMMemoryBufferRef object;
    char error[512];
} Job;

static void run_job(void *argument) {
    Job *job = argument;
    char *message = NULL;
    if (LLVMVerifyModule(job->module, LLVMReturnStatusAction, &message)) {
        snprintf(job->error, sizeof job->error, "%s", message);
        LLVMDisposeMessage(message);
        return;
    }
    LLVMDisposeMessage(message);
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(job->module, PASSES, job->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (error) {
        message = LLVMGetErrorMessage(error);
        snprintf(job->error, sizeof job->error, "%s", message);
        LLVMDisposeErrorMessage(message);
    } else if (job->wants_object &&
               LLVMTargetMachineEmitToMemoryBuffer(job->machine, job->module, LLVMObjectFile,
                                                   &message, &job->object)) {
        snprintf(job->error, sizeof job->error, "%s", message);
        LLVMDisposeMessage(message);
    }
}

LLVMTargetRef find_target(Compiler *c, const char *triple) {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    LLVMInitializeAArch64AsmParser();
    LLVMTargetRef target;
    char *message;
    if (LLVMGetTargetFromTriple(triple, &target, &message)) {
        LLVMDisposeMessage(message);
        fail_at(c, NULL, "this LLVM cannot compile for %s", triple);
    }
    return target;
}

static Job job_new(const Emitter *e, LLVMTargetRef target, bool wants_object) {
    const InstructionSet *isa = e->machine->isa;
    Job job = {e->module, .wants_object = wants_object};
    job.machine =
        LLVMCreateTargetMachine(target, isa->triple, isa->base_cpu, isa->llvm_features,
                                LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(job.machine);
    LLVMSetModuleDataLayout(e->module, layout);
    LLVMDisposeTargetData(layout);
    return job;
}

typedef struct {
    const Job *jobs;
    int count;
    CpuObject *objects;
} Results;

static void take_results(Compiler *c, void *context) {
    const Results *results = context;
    for (int i = 0; i < results->count; i++) {
        const Job *job = &results->jobs[i];
        if (job->error[0])
            fail_internal(c, "LLVM refused the CPU code: %s", job->error);
        if (!job->object)
            continue;
        size_t size = LLVMGetBufferSize(job->object);
        results->objects[i] =
            (CpuObject){compiler_copy(c, LLVMGetBufferStart(job->object), size, 1), size};
    }
}

void finish_modules(Emitter *emitters, int count, CpuObject *out_objects) {
    Compiler *c = emitters->compiler;
    LLVMTargetRef target = find_target(c, emitters->machine->isa->triple);
    Job jobs[MAX_MODULES] = {0};
    for (int i = 0; i < count; i++)
        jobs[i] = job_new(&emitters[i], target, out_objects != NULL);
    run_in_parallel(run_job, jobs, count, sizeof *jobs);
    bool succeeded = compiler_try(c, take_results, &(Results){jobs, count, out_objects});
    for (int i = 0; i < count; i++) {
        if (jobs[i].object)
            LLVMDisposeMemoryBuffer(jobs[i].object);
        LLVMDisposeTargetMachine(jobs[i].machine);
    }
    if (!succeeded)
        fail_with(c, c->error);
}
