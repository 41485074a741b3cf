/* The CUDA back end: plans to CUDA C, and that to cubins and PTX. */
#ifndef POLC_CODEGEN_CUDA_CUDA_H
#define POLC_CODEGEN_CUDA_CUDA_H

#include "base/numbers.h"
#include "base/text.h"
#include "ir/plan/target.h"
#include "runtime/cuda/code.h"

/* A zeroed one holds the defaults. */
typedef struct {
    const char *archs; /* Such as "sm_80,sm_90". PTX is kept for the first, and serves any newer. */
    CudaPrecision precision;
} CudaOptions;

typedef struct CudaMachine CudaMachine;

/* Fails on an unknown architecture. */
const CudaMachine *cuda_machine(Compiler *c, const CudaOptions *options);
const Target *cuda_target(const CudaMachine *machine);

/* The members' scratch spaces follow each other. */
static inline int64_t member_scratch_bytes(const EntryPlan *plan) {
    return round_up(plan->scratch_bytes, BUFFER_ALIGNMENT);
}

/* The launches that carry a plan out. */
typedef struct CudaProgram CudaProgram;

const CudaProgram *cuda_program(Compiler *c, const CudaMachine *single, const Plan *plan);
void cuda_print_source(Text *out, const CudaProgram *program);
void cuda_print_ptx(Text *out, const CudaProgram *program);

/* What NVRTC made of a module for one architecture. */
typedef struct {
    const char *source;
    int arch;
    const char *ptx, *cubin;
    size_t ptx_size, cubin_size; /* That of the PTX includes its NUL. */
    const char *log;
} CudaBinary;

/* What one architecture's assembler made of a kernel. */
typedef struct {
    const char *arch;
    int registers;
    int64_t spill_bytes;
} CudaUsage;

/* A launch, for `polc explain`. */
typedef struct {
    const char *name; /* A kernel's, or "cublas" or "nccl". */
    int64_t blocks;   /* 0 for a library's call. */
    int threads;
    int64_t shared_bytes;
    int64_t repeats;      /* By enclosing loops of stages. */
    double modelled_us;   /* Of one run. From the cost model: not a measurement. */
    VEC(CudaUsage) usage; /* One for each architecture; none for a library's call. */
    VEC(const Kernel *) kernels;
} CudaLaunchReport;

typedef struct {
    const char *schedule; /* Its name. */
    int64_t launch_count; /* Of one call, cuBLAS calls included, with repeats. */
    double modelled_us;
    VEC(CudaLaunchReport) launches;
} CudaEntryReport;

typedef struct {
    const CudaBinary *binaries; /* For each module in turn, the oldest architecture first. */
    int module_count, arch_count;
    const CudaEntry *code;    /* What the runtime reads of each entry, and then of `init`. */
    CudaEntryReport *entries; /* One for each of the program's. */
} CudaBuild;

/* Whether NVRTC is installed. The second fails if it is not, and says how to get it. */
bool cuda_can_compile(void);
void cuda_require_compiler(Compiler *c);

CudaBuild cuda_compile(Compiler *c, const CudaProgram *program);

#endif
