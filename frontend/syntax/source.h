/* Where source text comes from: the disk, an artifact, or polc's own library. */
#ifndef POLC_FRONTEND_SYNTAX_SOURCE_H
#define POLC_FRONTEND_SYNTAX_SOURCE_H

#include "frontend/frontend.h"

/* Reads a file of at most `room` bytes, without its byte order mark. If `given` has any sources, it
 * is looked up among them instead. A file that cannot be read is reported at `span`. */
const Source *source_load(Compiler *c, const char *path, const Sources *given, size_t room,
                          const Span *span);
/* The path of `relative`, seen from the folder of `importer`. */
const char *path_beside(Compiler *c, const char *importer, const char *relative);
/* The path without `.` and `..` steps, to tell whether two paths name one file. */
const char *path_simplified(Compiler *c, const char *path);
/* The files of std/. */
Sources library_sources(Compiler *c);

#endif
