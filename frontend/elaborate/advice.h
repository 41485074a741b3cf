/* What to write in place of a name that does not exist: a real substitute, or nothing. */
#ifndef POLC_FRONTEND_ELABORATE_ADVICE_H
#define POLC_FRONTEND_ELABORATE_ADVICE_H

#include "frontend/elaborate/scope.h"

/* Where the name stood: alone, as a keyword, or after a dot. */
typedef enum {
    PLACE_ALONE = 1,
    PLACE_KEYWORD = 2,
    PLACE_TENSOR = 4,
    PLACE_LIST = 8,
    PLACE_RECORD = 16,
    PLACE_MODULE = 32,
    PLACE_OPTIMIZER = 64,
} Place;

/* Start one with `Advice advice = {name, place};`, and show it what does exist. */
typedef struct {
    const char *wrong;
    Place place;
    const char *best;
    int distance;
} Advice;

/* The place after `value.` */
Place place_after(Value value);
void advice_consider(Advice *advice, const char *candidate);
void advice_consider_scope(Advice *advice, const Scope *scope);
/* The same, but stricter: most names that are near one of the library's are other functions. */
void advice_consider_library(Advice *advice, const Scope *library);
/* "; " and the advice, or nothing. */
const char *advice_text(Compiler *c, const Advice *advice);

#endif
