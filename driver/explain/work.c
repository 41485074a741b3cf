#include "driver/explain/work.h"

#include <string.h>

enum { MAX_NAMED_MODULES = 6 };

static const char *const phase_names[PHASE_COUNT] = {
    [PHASE_FORWARD] = "forward",
    [PHASE_BACKWARD] = "backward",
    [PHASE_OPTIMIZER] = "optimizer",
    [PHASE_SOFT_UPDATE] = "soft_update",
};

typedef struct {
    bool is_present;
    const char *modules[MAX_NAMED_MODULES + 1];
    int count;
} Listing;

static void list_module(Listing *listing, const char *module) {
    listing->is_present = true;
    for (int i = 0; module && i < listing->count; i++)
        if (strcmp(listing->modules[i], module) == 0)
            return;
    if (module && listing->count < COUNT(listing->modules))
        listing->modules[listing->count++] = module;
}

const char *work_label(Compiler *c, const Kernel *const *kernels, int count) {
    Listing listings[PHASE_COUNT] = {0};
    for (int i = 0; i < count; i++)
        FOR_EACH (work, kernels[i]->work)
            list_module(&listings[work->phase], work->module);
    Text out = {c};
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        const Listing *listing = &listings[phase];
        if (listing->is_present)
            text_printf(&out, "%s%s", out.size ? "; " : "", phase_names[phase]);
        for (int i = 0; i < listing->count; i++)
            text_printf(&out, "%s %s", i ? "," : "",
                        i < MAX_NAMED_MODULES ? listing->modules[i] : "...");
    }
    return text_string(&out);
}

const char *stage_work(Compiler *c, const Stage *stage) {
    KernelList kernels = stage_kernels(c, stage);
    return work_label(c, kernels.items, kernels.count);
}
