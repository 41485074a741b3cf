/* The bits that each i64 of a kernel is computed in. Bytes, bools and positions need few, and
 * before AVX-512 no vector of i64 can be multiplied, divided or converted to floats. */
#ifndef POLC_CODEGEN_LLVM_SCHEDULE_WIDTHS_H
#define POLC_CODEGEN_LLVM_SCHEDULE_WIDTHS_H

#include "ir/plan/plan.h"

/* By instruction: 16, 32 or 64 bits, which hold its i64 operands and its i64 result with a sign; or
 * 8, which hold them without one, or else all of them that is ever read. */
const int *integer_widths(Compiler *c, const Kernel *kernel);

#endif
