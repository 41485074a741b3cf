#include "codegen/llvm/schedule/machine.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <string.h>

enum { SSE4, AVX2, AVX512, NEON };

#define X86 "x86_64", "x86_64-unknown-linux-gnu", "x86-64"

static const InstructionSet instruction_sets[] = {
    [SSE4] = {X86, "+sse4.2", "sse4.2", .lanes = 4, .tile_vectors = 2, .heights = {0, 8, 4},
              .tile_rows = 4, .block_depth = 256},
    /* Skipping zeros takes a load for each multiply-add, and so pays only with this set. On Ice
     * Lake it gains 8 to 17% on a whole update of a ReLU network of width 256. */
    [AVX2] = {X86, "+avx2,+fma", "avx2,fma", .lanes = 8, .has_fma = true, .tile_vectors = 3,
              .heights = {0, 8, 6, 4}, .tile_rows = 4, .sparse_vectors = 12, .block_depth = 256},
    /* An Ice Lake Xeon loads little more than one such vector a cycle, and a broadcast or a
     * prefetch counts as one. So 6 by 4 reaches 97% of its peak, and 8 by 2 only 84%. */
    [AVX512] = {X86, "+avx512f,+avx512dq,+avx512bw,+avx512vl,+evex512",
                "avx2,fma,avx512f,avx512dq,avx512bw,avx512vl", .lanes = 16, .tile_vectors = 4,
                .heights = {0, 8, 8, 8, 6}, .tile_rows = 8, .block_depth = 128, .has_fma = true,
                .has_masks = true, .has_scaling = true, .outruns_cache = true},
    [NEON] = {"aarch64", "aarch64-unknown-linux-gnu", "generic", "+neon", "neon", .lanes = 4,
              .has_fma = true, .tile_vectors = 3, .heights = {0, 8, 8, 8}, .tile_rows = 8,
              .block_depth = 256},
};

/* Each name stands between spaces. The first is the set's own; the others also tune for a CPU. */
static const char *const cpu_names[] = {
    [SSE4] = " x86-64-v2 nehalem westmere sandybridge ivybridge goldmont tremont ",
    [AVX2] = " x86-64-v3 haswell broadwell skylake alderlake raptorlake meteorlake arrowlake"
             " lunarlake sierraforest znver1 znver2 znver3 ",
    [AVX512] = " x86-64-v4 skylake-avx512 cascadelake cooperlake icelake-client icelake-server"
               " tigerlake rocketlake sapphirerapids emeraldrapids graniterapids znver4 znver5 ",
    [NEON] = " aarch64 cortex-a53 cortex-a72 cortex-a76 cortex-a78 neoverse-n1 neoverse-n2"
             " neoverse-v1 neoverse-v2 apple-m1 apple-m2 apple-m3 ",
};

static const char *take_message(Compiler *c, char *message) {
    const char *copy = string_format(c, "%s,", message);
    LLVMDisposeMessage(message);
    return copy;
}

static bool has_all(Compiler *c, const char *host_features, const char *required) {
    while (*required) {
        int length = (int)strcspn(required, ",");
        if (!strstr(host_features, string_format(c, "+%.*s,", length, required)))
            return false;
        required += length + (required[length] == ',');
    }
    return true;
}

static const InstructionSet *host_instruction_set(Compiler *c) {
#ifdef __aarch64__
    return &instruction_sets[NEON];
#endif
    const char *features = take_message(c, LLVMGetHostCPUFeatures());
    for (int set = AVX512; set >= SSE4; set--)
        if (has_all(c, features, instruction_sets[set].required))
            return &instruction_sets[set];
    fail_at(c, NULL,
            "this CPU lacks SSE4.2, the least that polc compiles for; name one with --cpu");
}

static const char *host_name(Compiler *c) {
    const char *name = take_message(c, LLVMGetHostCPUName());
    return string_format(c, "%.*s", (int)strlen(name) - 1, name);
}

static const InstructionSet *named_instruction_set(Compiler *c, const char *name) {
    for (int set = 0; set < COUNT(cpu_names) && !strchr(name, ' '); set++)
        if (strstr(cpu_names[set], string_format(c, " %s ", name)))
            return &instruction_sets[set];
    fail_at(c, NULL,
            "unknown CPU '%s'; use native, x86-64-v2, x86-64-v3, x86-64-v4, aarch64, or a model "
            "such as znver3 or neoverse-v2",
            name);
}

const CpuMachine *cpu_machine(Compiler *c, const char *name) {
    CpuMachine *machine = NEW(c, CpuMachine);
    if (strcmp(name, "native") == 0) {
        machine->isa = host_instruction_set(c);
        machine->tune_cpu = host_name(c);
    } else {
        machine->isa = named_instruction_set(c, name);
        machine->tune_cpu = strcmp(name, "aarch64") == 0 ? "generic" : name;
    }
    machine->target = describe_cpu(machine->isa);
    return machine;
}

const Target *cpu_target(const CpuMachine *machine) {
    return &machine->target;
}

const char *cpu_architecture(const CpuMachine *machine) {
    return machine->isa->architecture;
}

const char *cpu_required_features(const CpuMachine *machine) {
    return machine->isa->required;
}
