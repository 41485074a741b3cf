#include "line.h"

int main(void) {
    const float x[2] = {1, -1};
    float slope = 0;
    polc_model *model = NULL;
    polc_status status = line_create(NULL, &model);
    for (int step = 0; step < 100 && status.code == POLC_OK; step++)
        status =
            line_update(model, &(line_update_in){.x = x}, &(line_update_out){.learnt = &slope});
    polc_destroy(model);
    printf("%.3f%s\n", slope, status.message);
    return status.code != POLC_OK;
}
