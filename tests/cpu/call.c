/* Usage: call MODEL.so ENTRY
 * Calls the entry once, with its inputs from standard input and its outputs to standard output. It
 * needs only libc, so it builds for any architecture and runs under an emulator. */
#include "runtime/polc.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_TENSORS = 64 };

static void check(polc_status status) {
    if (status.code != POLC_OK) {
        fprintf(stderr, "%s\n", status.message);
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv) {
    if (argc != 3)
        return EXIT_FAILURE;
    polc_artifact artifact;
    polc_model *model;
    check(polc_open(argv[1], &artifact));
    check(polc_create(&artifact, &(polc_options){.threads = 2}, &model));
    int32_t index = polc_find_entry(polc_model_info(model), argv[2]);
    const polc_entry_info *entry = polc_model_info(model)->entries[index];

    void *inputs[MOST_TENSORS] = {0}, *outputs[MOST_TENSORS] = {0};
    size_t moved = 0;
    for (int32_t i = 0; i < entry->input_count; i++) {
        inputs[i] = malloc((size_t)entry->inputs[i]->bytes);
        moved += fread(inputs[i], (size_t)entry->inputs[i]->bytes, 1, stdin);
    }
    for (int32_t i = 0; i < entry->output_count; i++)
        outputs[i] = malloc((size_t)entry->outputs[i]->bytes);
    check(polc_call_dense(model, index, (const void *const *)inputs, outputs, NULL));
    for (int32_t i = 0; i < entry->output_count; i++)
        moved += fwrite(outputs[i], (size_t)entry->outputs[i]->bytes, 1, stdout);

    bool is_complete = moved == (size_t)entry->input_count + (size_t)entry->output_count;
    for (int i = 0; i < MOST_TENSORS; i++) {
        free(inputs[i]);
        free(outputs[i]);
    }
    polc_destroy(model);
    polc_close(&artifact);
    return is_complete ? EXIT_SUCCESS : EXIT_FAILURE;
}
