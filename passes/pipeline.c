#include "passes/pipeline.h"

const char *pipeline_stage(int index) {
    return index == 0 ? "graph" : NULL;
}
