// The signature that the runtime launches every generated kernel with.

struct Loops {
    int steps[LOOP_DEPTH];
};

extern __shared__ __align__(16) char shared[];

#define KERNEL(name, resident_blocks)                                                              \
    extern "C" __global__ void __launch_bounds__(THREADS, resident_blocks)                         \
        name(char *state, char *scratch, char *ports, char *constants,                             \
             const char *__restrict__ fixed_state, const char *__restrict__ fixed_scratch,         \
             const char *__restrict__ fixed_ports, const char *__restrict__ fixed_constants,       \
             Loops loops)
