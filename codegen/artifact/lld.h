/* LLVM's linker, which has no C interface of its own. */
#ifndef POLC_CODEGEN_ARTIFACT_LLD_H
#define POLC_CODEGEN_ARTIFACT_LLD_H

#include <stdbool.h>
#include <stddef.h>

/* Takes the arguments of ld.lld, and fills `message` with what that would print. It is for one
 * thread at a time. */
bool run_lld(const char *const *arguments, int count, char *message, size_t message_size);

#endif
