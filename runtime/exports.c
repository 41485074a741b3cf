/* What stands behind the functions that an artifact exports. */
#include "runtime/artifact.h"

const polc_api *polc_runtime_get_api(uint32_t version, const polc_api *api) {
    return version == api->version ? api : NULL;
}

polc_status polc_runtime_create_typed(uint64_t signature, const polc_options *options,
                                      size_t options_size, polc_model **out_model,
                                      const polc_api *api) {
    if (signature == api->info->signature)
        return polc_runtime_create(api, options, options_size, out_model);
    if (out_model)
        *out_model = NULL;
    return polc_make_status(POLC_INCOMPATIBLE, api->info->name,
                            ": the header was generated for other signatures than the artifact "
                            "has; compile the program again with the current header");
}

polc_status polc_runtime_call_typed(polc_model *model, const void *const *inputs,
                                    void *const *outputs, const TypedEntry *entry) {
    const polc_info *info = entry->api->info;
    if (model && model->api->info->signature != info->signature)
        return polc_make_status(POLC_INCOMPATIBLE, "the model is not an instance of ", info->name);
    const void *bounds = inputs ? inputs + info->entries[entry->index]->input_count : NULL;
    return polc_call_dense(model, entry->index, inputs, outputs, bounds);
}
