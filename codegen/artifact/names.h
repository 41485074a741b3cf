/* The user's names, made safe for the header and the linker. */
#ifndef POLC_CODEGEN_ARTIFACT_NAMES_H
#define POLC_CODEGEN_ARTIFACT_NAMES_H

#include "base/text.h"
#include "base/vec.h"
#include "runtime/polc.h"

/* Identifiers that are taken. Start one with `NameScope scope = {c};`. */
typedef struct {
    Compiler *compiler;
    VEC(const char *) names;
} NameScope;

/* Only letters, digits and underscores, and a letter first. */
const char *c_identifier(Compiler *c, const char *name);
/* That, with underscores added until it is new to the scope and means nothing to C or C++. */
const char *unclaimed_identifier(const NameScope *scope, const char *name);
/* The same, and it is then taken. */
const char *claim_identifier(NameScope *scope, const char *name);

typedef struct {
    const char *call, *in, *out;
} EntryNames;

/* What the header declares, and the artifact exports. */
typedef struct {
    const char *create, *create_checked, *destroy;
    EntryNames *entries;
} PublicNames;

PublicNames public_names(Compiler *c, const polc_info *info);

#endif
