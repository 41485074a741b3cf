/* Notes which nodes are the results of the library's public functions. ONNX has operators for some
 * of those, however the library spells them out. */
#ifndef POLC_FRONTEND_ELABORATE_LIBRARY_CALL_H
#define POLC_FRONTEND_ELABORATE_LIBRARY_CALL_H

#include "frontend/elaborate/elaborator.h"

/* `scope` has only the arguments so far. Gives NULL for a call that is not to be noted. */
LibraryCall *begin_library_call(Elaborator *e, const Function *function, const Scope *scope);
void end_library_call(Elaborator *e, LibraryCall *call, Value result);

#endif
