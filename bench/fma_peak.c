/* Prints the GFLOP/s of float32 multiply-adds that one core reaches with nothing else to do. */
#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif
enum { STEPS = 1 << 21, TRIALS = 8 };

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Enough independent chains to fill every pipeline, and few enough to stay in registers. */
static double trial(void) {
    volatile float opaque = 0.5F;
    Vector factor = (Vector){0} + opaque;
    Vector chains[CHAINS];
    for (int i = 0; i < CHAINS; i++)
        chains[i] = factor * (float)i;

    double start = now();
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++)
            chains[i] = chains[i] * factor + factor;
    }
    for (int i = 0; i < CHAINS; i++)
        for (int lane = 0; lane < LANES; lane++)
            opaque += chains[i][lane];
    return 2e-9 * LANES * CHAINS * STEPS / (now() - start);
}

int main(void) {
    double best = 0;
    for (int i = 0; i < TRIALS; i++) {
        double rate = trial();
        best = rate > best ? rate : best;
    }
    printf("%.1f\n", best);
    return 0;
}
