/* The typed header for programs that link an artifact. */
#ifndef POLC_CODEGEN_ARTIFACT_HEADER_H
#define POLC_CODEGEN_ARTIFACT_HEADER_H

#include "base/text.h"
#include "ir/graph.h"
#include "runtime/polc.h"

void header_print(Text *out, const Program *program, const polc_info *info);

#endif
