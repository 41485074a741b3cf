/* The cards that an artifact is for. */
#include "codegen/cuda/schedule/machine.h"

#include <string.h>

#define DEFAULT_ARCHS "sm_80,sm_90"

static const int known_archs[] = {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};

static int find_arch(Compiler *c, const char *name, int length) {
    Text known = {c};
    for (int i = 0; i < COUNT(known_archs); i++) {
        const char *candidate = string_format(c, "sm_%d", known_archs[i]);
        if ((int)strlen(candidate) == length && strncmp(candidate, name, length) == 0)
            return i;
        text_printf(&known, "%s%s", i ? ", " : "", candidate);
    }
    fail_at(c, NULL, "unknown CUDA architecture '%.*s'; the choices are %s", length, name,
            text_string(&known));
}

static void parse_archs(Compiler *c, CudaMachine *machine, const char *names) {
    unsigned wanted = 0;
    for (const char *name = names;; name++) {
        int length = (int)strcspn(name, ",");
        wanted |= 1U << find_arch(c, name, length);
        name += length;
        if (!*name)
            break;
    }
    for (int i = 0; i < COUNT(known_archs); i++)
        if (wanted >> i & 1)
            PUSH(c, machine->archs, known_archs[i]);
}

const CudaMachine *cuda_machine(Compiler *c, const CudaOptions *options) {
    CudaMachine *machine = NEW(c, CudaMachine);
    parse_archs(c, machine, options->archs ? options->archs : DEFAULT_ARCHS);
    machine->precision = machine->archs.items[0] >= AMPERE ? options->precision : CUDA_FLOAT32;
    machine->members = 1;
    machine->target = describe_gpu(machine);
    return machine;
}

const Target *cuda_target(const CudaMachine *machine) {
    return &machine->target;
}
