/* A CpuTaskFunction for each task: it finds each kernel's part of a tile, and calls the kernel. */
#ifndef POLC_CODEGEN_LLVM_EMIT_TASK_H
#define POLC_CODEGEN_LLVM_EMIT_TASK_H

#include "codegen/llvm/emit/emit.h"

CpuTaskCode emit_task(Emitter *e, const Entry *entry, const Task *task, const char *symbol);

#endif
