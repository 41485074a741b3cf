#include "passes/passes.h"

void simplify(Compiler *c, const Program *program, Entry *entry) {
    forward_state(c, program, entry);
    remove_dead_code(c, entry);
}
