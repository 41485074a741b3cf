/* What stands behind the generated header. */
#include "runtime/artifact.h"

polc_status polc_runtime_create_typed(const polc_api *api, uint64_t signature,
                                      const polc_options *options, size_t options_size,
                                      polc_model **out_model) {
    if (signature == api->info->signature)
        return polc_runtime_create(api, options, options_size, out_model);
    if (out_model)
        *out_model = NULL;
    return polc_make_status(POLC_INCOMPATIBLE, api->info->name,
                            ": the header was generated for other signatures than the artifact "
                            "has; compile the program again with the current header");
}

polc_status polc_runtime_call_typed(const polc_api *api, polc_model *model, int32_t entry,
                                    const void *const *inputs, void *const *outputs,
                                    const int64_t *bounds) {
    if (model && model->api->info->signature != api->info->signature)
        return polc_make_status(POLC_INCOMPATIBLE, "the model is not an instance of ",
                                api->info->name);
    return polc_call_dense(model, entry, inputs, outputs, bounds);
}
