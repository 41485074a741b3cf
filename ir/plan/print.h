/* Plans as text, for `--emit plan` and for tests. */
#ifndef POLC_IR_PLAN_PRINT_H
#define POLC_IR_PLAN_PRINT_H

#include "base/text.h"
#include "ir/plan/plan.h"

/* Such as scratch12. */
const char *plan_buffer_name(Compiler *c, const Buffer *buffer);
void plan_print(Text *out, const Plan *plan);

#endif
