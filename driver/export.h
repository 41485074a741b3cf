/* From a frozen entry to portable C. */
#ifndef POLC_DRIVER_EXPORT_H
#define POLC_DRIVER_EXPORT_H

#include "codegen/c/portable.h"

PortableFiles export_as_c(Compiler *c, Frozen *frozen, PortableNames names, bool verify_plans);

#endif
