// The signature that the runtime launches every generated kernel with.

struct Loops {
    int steps[LOOP_DEPTH];
    const int *replayed_steps;
};

extern __shared__ __align__(16) char shared[];

#define MEMORY_PARAMETERS                                                                          \
    char *state, char *scratch, char *ports, char *constants,                                      \
        const char *__restrict__ fixed_state, const char *__restrict__ fixed_scratch,              \
        const char *__restrict__ fixed_ports, const char *__restrict__ fixed_constants

#define KERNEL(name, resident_blocks)                                                              \
    extern "C" __global__ void __launch_bounds__(THREADS, resident_blocks)                         \
        name(MEMORY_PARAMETERS, Loops loops, int copy)

// Waits until the kernel before has ended, and then lets the next be launched. Even a block that
// has nothing to do must wait, since the next kernel waits only for this one.
static __device__ __forceinline__ void take_turn() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" : : : "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// What a kernel gets of its task when it is a function of its own.
#define TASK_PARAMETERS MEMORY_PARAMETERS, unsigned block, float *workspace
#define TASK_ARGUMENTS                                                                             \
    state, scratch, ports, constants, fixed_state, fixed_scratch, fixed_ports, fixed_constants,    \
        block, workspace
