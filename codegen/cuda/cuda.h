/* The CUDA back end: programs to plans, plans to CUDA C, and that to cubins and PTX. */
#ifndef POLC_CODEGEN_CUDA_CUDA_H
#define POLC_CODEGEN_CUDA_CUDA_H

#include "base/text.h"
#include "ir/plan/plan.h"
#include "runtime/cuda/code.h"

typedef enum {
    SCHEDULE_AUTO,   /* For each entry, whichever the cost model expects to be fastest. */
    SCHEDULE_ROWS,   /* A block takes a tile of rows through a whole stage. */
    SCHEDULE_LAYERS, /* Each matmul is tiled alone, and independent ones share a launch. */
    SCHEDULE_CUBLAS, /* Likewise, but cuBLAS gets every matmul that it can take. */
} CudaSchedule;

/* A zeroed one holds the defaults. */
typedef struct {
    const char *archs; /* Such as "sm_80,sm_90". PTX is kept for the first, and serves any newer. */
    bool allow_tf32;
    CudaSchedule schedule;
} CudaOptions;

/* A program with its plan, and the launches that carry it out. */
typedef struct CudaProgram CudaProgram;

/* Plans every entry of an optimised program. Fails on an unknown architecture. */
const CudaProgram *cuda_schedule(Compiler *c, const Program *program, const CudaOptions *options);
const Plan *cuda_plan(const CudaProgram *program);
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
    const char *schedule; /* "rows", "layers", "mixed" or "cublas". */
    int64_t launch_count; /* Of one call, cuBLAS calls included, with repeats. */
    double modelled_us;
    VEC(CudaLaunchReport) launches;
} CudaEntryReport;

typedef struct {
    const CudaBinary *binaries; /* For each module in turn, the oldest architecture first. */
    int module_count, arch_count;
    bool allows_tf32;
    const CudaEntry *code;    /* What the runtime reads of each entry, and then of `init`. */
    CudaEntryReport *entries; /* One for each of the program's. */
} CudaBuild;

CudaBuild cuda_compile(Compiler *c, const CudaProgram *program);

#endif
