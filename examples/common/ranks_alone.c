#include "examples/common/ranks.h"

const polc_collectives *ranks_join(void) {
    return NULL;
}

void ranks_leave(void) {
}
