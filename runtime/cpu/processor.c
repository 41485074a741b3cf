#include "runtime/cpu/processor.h"

static bool has_feature(const char *name) {
#if defined(__x86_64__)
#define TRY(feature)                                                                               \
    if (strcmp(name, feature) == 0)                                                                \
    return __builtin_cpu_supports(feature)
    TRY("sse4.2");
    TRY("avx");
    TRY("avx2");
    TRY("fma");
    TRY("avx512f");
    TRY("avx512dq");
    TRY("avx512bw");
    TRY("avx512vl");
#undef TRY
#endif
    return strcmp(name, "neon") == 0;
}

bool processor_check_features(const char *features, polc_status *status) {
    while (*features) {
        char name[32];
        int length = (int)strcspn(features, ",");
        snprintf(name, sizeof name, "%.*s", length, features);
        if (!has_feature(name))
            return FAIL(status, POLC_UNAVAILABLE,
                        "this CPU lacks %s, which the artifact uses; compile the model on this "
                        "machine, or for an older CPU with --cpu",
                        name);
        features += length + (features[length] == ',');
    }
    return true;
}
