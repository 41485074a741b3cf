/* Prints a frozen entry's plan as C99 that needs only libm. It decides nothing: each task is a loop
 * over its rows, and each kernel a nest of loops. */
#ifndef POLC_CODEGEN_C_PORTABLE_H
#define POLC_CODEGEN_C_PORTABLE_H

#include "ir/frozen.h"
#include "ir/plan/target.h"

/* One thread with little memory. It has one candidate. */
extern const Target portable_target;

typedef struct {
    const char *prefix; /* What is not fit for a C identifier becomes an underscore. */
    const char *header; /* As the source is to include it. */
} PortableNames;

typedef struct {
    const char *source, *header;
} PortableFiles;

PortableFiles portable_print(Compiler *c, const Frozen *frozen, const EntryPlan *plan,
                             PortableNames names);

#endif
