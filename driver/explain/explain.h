/* What `polc explain` prints. It is written when the model is compiled, and kept in the artifact.
 */
#ifndef POLC_DRIVER_EXPLAIN_EXPLAIN_H
#define POLC_DRIVER_EXPLAIN_EXPLAIN_H

#include "codegen/artifact/unit.h"

/* The unit's info, with the three texts and a label for each stage and launch. */
const polc_info *explained_info(const Unit *unit);

const char *explain_as_text(const Unit *unit);
const char *explain_as_json(const Unit *unit);
const char *explain_as_dot(const Unit *unit);

#endif
