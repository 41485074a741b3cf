/* What `polc explain` prints. It is written when the model is compiled, and kept in the artifact.
 */
#ifndef POLC_CODEGEN_EXPLAIN_H
#define POLC_CODEGEN_EXPLAIN_H

#include "codegen/unit.h"

const char *explain_as_text(const Unit *unit);
const char *explain_as_json(const Unit *unit);
const char *explain_as_dot(const Unit *unit);

#endif
