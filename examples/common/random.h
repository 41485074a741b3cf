/* Random numbers for environments and for choosing rows. Models draw their own. */
#ifndef EXAMPLES_COMMON_RANDOM_H
#define EXAMPLES_COMMON_RANDOM_H

#include <stdint.h>

typedef struct {
    uint64_t state;
} Random;

/* Different streams of one seed are unrelated. */
Random random_stream(uint64_t seed, uint64_t stream);
uint64_t random_bits(Random *random);
int64_t random_below(Random *random, int64_t limit);
double random_uniform(Random *random, double low, double high);

#endif
