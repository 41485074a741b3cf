/* The trainers' command lines. */
#ifndef EXAMPLES_COMMON_OPTIONS_H
#define EXAMPLES_COMMON_OPTIONS_H

#include <stdbool.h>

#include "polc.h"

/* One of the four pointers is set, and what it points to holds the default. */
typedef struct {
    const char *name, *help;
    const char **text;
    int64_t *count; /* A whole number, at least `least`. */
    double *number;
    bool *flag;
    int64_t least;
    bool required; /* For a text. */
} Option;

/* What every trainer can be told. */
typedef struct {
    int64_t steps, evaluations, episodes;
    const char *log, *load, *save;
    polc_options model;
} Settings;

/* Reads the common options and `extra`, which is NULL or ends with a row without a name. The caller
 * sets the defaults of `steps` and `save`. Bad usage exits with code 2. */
void parse_options(int argc, char **argv, Settings *settings, const Option *extra);

#endif
