/* From modules to object files, on several threads. */
#ifndef POLC_CODEGEN_LLVM_EMIT_OBJECT_H
#define POLC_CODEGEN_LLVM_EMIT_OBJECT_H

#include "codegen/llvm/emit/emit.h"

#include <llvm-c/TargetMachine.h>

enum { MAX_MODULES = 8 };

LLVMTargetRef find_target(Compiler *c, const char *triple);
/* Verifies and optimises each module. With `out_objects`, it compiles each as well. */
void finish_modules(Emitter *emitters, int count, CpuObject *out_objects);

#endif
