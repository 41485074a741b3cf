/* The CPU back end: plans to vector code, through LLVM. */
#ifndef POLC_CODEGEN_LLVM_CPU_H
#define POLC_CODEGEN_LLVM_CPU_H

#include "base/text.h"
#include "ir/plan/target.h"

typedef struct CpuMachine CpuMachine;

/* `name` is "native" or the name of an x86-64 or AArch64 CPU. Fails on any other. */
const CpuMachine *cpu_machine(Compiler *c, const char *name);
const Target *cpu_target(const CpuMachine *machine);
/* "x86_64" or "aarch64". */
const char *cpu_architecture(const CpuMachine *machine);
/* The extensions that the code may use, comma-separated, from among sse4.2, avx2, fma, avx512f,
 * avx512dq, avx512bw, avx512vl and neon. The runtime checks them. */
const char *cpu_required_features(const CpuMachine *machine);

typedef struct {
    const Task *task;
    const char *symbol; /* A hidden CpuTaskFunction. */
    int64_t tiles;      /* Its own count, which may be more than task_tiles. */
    int64_t work;       /* Of all tiles, in the multiply-adds of a matmul. */
} CpuTaskCode;

typedef struct {
    const void *bytes;
    size_t size;
} CpuObject;

typedef struct {
    VEC(CpuObject) objects; /* Position-independent ELF objects that need only libc and libm. */
    VEC(CpuTaskCode) tasks;
    CpuTaskCode *by_task; /* The same, sorted for cpu_task_code. */
} CpuCode;

CpuCode cpu_compile(Compiler *c, const CpuMachine *machine, const Plan *plan);
const CpuTaskCode *cpu_task_code(const CpuCode *code, const Task *task);
void cpu_print_llvm(Text *out, const CpuMachine *machine, const Plan *plan);

#endif
