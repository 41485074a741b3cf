/* Which params a loss reaches in this call, where that depends on the branches taken. */
#ifndef POLC_FRONTEND_BUILTINS_REACH_H
#define POLC_FRONTEND_BUILTINS_REACH_H

#include "frontend/elaborate/elaborator.h"

typedef struct Reach Reach;

Reach *reach_of(Elaborator *e, Node *loss);
/* True or false if that is known now, or else a bool[]. Equal conditions are one value. An `if`
 * within a scan counts as taking both arms. */
Value reach_condition(Reach *reach, const State *param);

#endif
