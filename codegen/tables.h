/* Writes, as C, the constant tables through which the runtime knows a model. Every name in them
 * starts with polc_, which a model's own name never does. */
#ifndef POLC_CODEGEN_TABLES_H
#define POLC_CODEGEN_TABLES_H

#include "codegen/link.h"
#include "codegen/unit.h"

/* Adds the tables, and the blobs and objects that they name. */
void tables_write(const Unit *unit, LinkInputs *out);

/* Defines `polc_cpu_program`, which uses the blob `polc_cpu_constants`. */
void cpu_tables_print(Text *out, const Unit *unit);

#endif
