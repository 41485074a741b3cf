/* A program as the C API shows it. */
#ifndef POLC_CODEGEN_ARTIFACT_DESCRIBE_H
#define POLC_CODEGEN_ARTIFACT_DESCRIBE_H

#include "ir/graph.h"
#include "runtime/artifact.h"

/* Its entries, its state and their signature. The rest is left for the caller. */
polc_info *describe_program(Compiler *c, const Program *program, const char *name);
uint64_t signature_of(const polc_info *info);
polc_dtype describe_dtype(Dtype dtype);
/* That of a member's tensor, with the population's dimension first if there is one. */
Type public_type(Compiler *c, const char *name, Type type, int population);
/* One for each of the program's fault sites. */
const Site *describe_sites(Compiler *c, const Program *program);
LogTables describe_logs(Compiler *c, const Program *program);
/* The user's line, and if that is in a function, the line of the entry that led there. */
const char *describe_place(Compiler *c, const Span *span);
/* The file's name without its folder or its extension. */
const char *path_stem(Compiler *c, const char *path);

#endif
