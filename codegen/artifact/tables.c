#include "codegen/artifact/tables.h"

#include "codegen/artifact/describe.h"
#include "codegen/artifact/names.h"

const void *add_blob(const Tables *tables, const void *bytes, size_t size) {
    Compiler *c = tables->unit->compiler;
    const char *symbol = string_format(c, "polc_blob_%d", tables->link->blobs.count);
    PUSH(c, tables->link->blobs, (Blob){symbol, bytes, size});
    return image_symbol(tables->image, symbol);
}

static const char *add_text(const Tables *tables, const char *text) {
    return add_blob(tables, text, strlen(text));
}

static const char **add_strings(Image *image, const char *const *strings, int32_t count) {
    const char **list = IMAGE_NEW(image, const char *, count);
    for (int32_t i = 0; i < count; i++)
        IMAGE_POINT(image, list[i], image_string(image, strings[i]));
    return list;
}

static const polc_tensor_info *add_tensor(Image *image, const polc_tensor_info *source) {
    polc_tensor_info *tensor = IMAGE_NEW(image, polc_tensor_info, 1);
    size_t ndim = (size_t)source->ndim;
    IMAGE_POINT(image, tensor->name, image_string(image, source->name));
    IMAGE_POINT(image, tensor->shape, image_copy(image, source->shape, ndim * sizeof(int64_t)));
    IMAGE_POINT(image, tensor->bounds, image_copy(image, source->bounds, ndim * sizeof(int32_t)));
    tensor->role = source->role;
    tensor->dtype = source->dtype;
    tensor->ndim = source->ndim;
    tensor->bytes = source->bytes;
    tensor->index_limit = source->index_limit;
    return tensor;
}

static const polc_tensor_info **add_tensors(Image *image, const polc_tensor_info *const *tensors,
                                            int32_t count) {
    const polc_tensor_info **list = IMAGE_NEW(image, const polc_tensor_info *, count);
    for (int32_t i = 0; i < count; i++)
        IMAGE_POINT(image, list[i], add_tensor(image, tensors[i]));
    return list;
}

static const polc_bound_info **add_bounds(Image *image, const polc_entry_info *entry) {
    const polc_bound_info **list = IMAGE_NEW(image, const polc_bound_info *, entry->bound_count);
    for (int32_t i = 0; i < entry->bound_count; i++) {
        polc_bound_info *bound = IMAGE_NEW(image, polc_bound_info, 1);
        IMAGE_POINT(image, bound->name, image_string(image, entry->bounds[i]->name));
        bound->limit = entry->bounds[i]->limit;
        IMAGE_POINT(image, list[i], bound);
    }
    return list;
}

static const polc_entry_info **add_entries(Image *image, const Unit *unit) {
    int32_t count = unit->info->entry_count;
    const polc_entry_info **list = IMAGE_NEW(image, const polc_entry_info *, count);
    for (int32_t i = 0; i < count; i++) {
        const polc_entry_info *source = unit->info->entries[i];
        polc_entry_info *entry = IMAGE_NEW(image, polc_entry_info, 1);
        entry->input_count = source->input_count;
        entry->output_count = source->output_count;
        entry->bound_count = source->bound_count;
        entry->cpu_stage_count = source->cpu_stage_count;
        entry->cuda_stage_count = source->cuda_stage_count;
        IMAGE_POINT(image, entry->name, image_string(image, source->name));
        IMAGE_POINT(image, entry->inputs, add_tensors(image, source->inputs, source->input_count));
        IMAGE_POINT(image, entry->outputs,
                    add_tensors(image, source->outputs, source->output_count));
        IMAGE_POINT(image, entry->bounds, add_bounds(image, source));
        IMAGE_POINT(image, entry->cpu_stages,
                    add_strings(image, source->cpu_stages, source->cpu_stage_count));
        IMAGE_POINT(image, entry->cuda_stages,
                    add_strings(image, source->cuda_stages, source->cuda_stage_count));
        IMAGE_POINT(image, entry->cpu_work,
                    add_strings(image, source->cpu_work, source->cpu_stage_count));
        IMAGE_POINT(image, entry->cuda_work,
                    add_strings(image, source->cuda_work, source->cuda_stage_count));
        IMAGE_POINT(image, list[i], entry);
    }
    return list;
}

static const polc_source_info **add_sources(const Tables *tables) {
    Image *image = tables->image;
    const polc_info *info = tables->unit->info;
    const polc_source_info **list = IMAGE_NEW(image, const polc_source_info *, info->source_count);
    for (int32_t i = 0; i < info->source_count; i++) {
        polc_source_info *source = IMAGE_NEW(image, polc_source_info, 1);
        IMAGE_POINT(image, source->path, image_string(image, info->sources[i]->path));
        IMAGE_POINT(image, source->text, add_text(tables, info->sources[i]->text));
        IMAGE_POINT(image, list[i], source);
    }
    return list;
}

static const polc_info *add_info(const Tables *tables) {
    Image *image = tables->image;
    const Unit *unit = tables->unit;
    const polc_info *source = unit->info;
    polc_info *info = IMAGE_NEW(image, polc_info, 1);
    info->features = source->features;
    info->population = source->population;
    info->signature = source->signature;
    info->fingerprint = source->fingerprint;
    info->entry_count = source->entry_count;
    info->state_count = source->state_count;
    info->source_count = source->source_count;
    info->define_count = source->define_count;
    IMAGE_POINT(image, info->name, image_string(image, source->name));
    IMAGE_POINT(image, info->compiler_version, image_string(image, source->compiler_version));
    IMAGE_POINT(image, info->entries, add_entries(image, unit));
    IMAGE_POINT(image, info->states, add_tensors(image, source->states, source->state_count));
    IMAGE_POINT(image, info->sources, add_sources(tables));
    IMAGE_POINT(image, info->defines, add_strings(image, source->defines, source->define_count));
    IMAGE_POINT(image, info->explain_text, add_text(tables, source->explain_text));
    IMAGE_POINT(image, info->explain_json, add_text(tables, source->explain_json));
    IMAGE_POINT(image, info->explain_dot, add_text(tables, source->explain_dot));
    return info;
}

static const Site *add_sites(Image *image, const Program *program) {
    const Site *sources = describe_sites(image->compiler, program);
    Site *sites = IMAGE_NEW(image, Site, program->fault_sites.count);
    for (int i = 0; i < program->fault_sites.count; i++) {
        IMAGE_POINT(image, sites[i].place, image_string(image, sources[i].place));
        if (sources[i].message)
            IMAGE_POINT(image, sites[i].message, image_string(image, sources[i].message));
        sites[i].size = sources[i].size;
        sites[i].bound_limit = sources[i].bound_limit;
        sites[i].bound = sources[i].bound;
    }
    return sites;
}

static const char *const *add_index_places(Image *image, const Entry *entry) {
    const char **places = IMAGE_NEW(image, const char *, entry->inputs.count);
    for (int i = 0; i < entry->inputs.count; i++) {
        const Port *input = &entry->inputs.items[i];
        if (input->index_limit)
            IMAGE_POINT(image, places[i],
                        image_string(image, describe_place(image->compiler, input->index_span)));
    }
    return places;
}

static void add_faults(Image *image, const Program *program, FaultTables *faults) {
    const char *const **places = IMAGE_NEW(image, const char *const *, program->entries.count);
    for (int i = 0; i < program->entries.count; i++)
        IMAGE_POINT(image, places[i], add_index_places(image, program->entries.items[i]));
    IMAGE_POINT(image, faults->index_places, places);
    IMAGE_POINT(image, faults->sites, add_sites(image, program));
}

static void add_logs(Image *image, const Program *program, LogTables *logs) {
    LogTables source = describe_logs(image->compiler, program);
    LogSite *sites = IMAGE_NEW(image, LogSite, source.site_count);
    for (int i = 0; i < source.site_count; i++) {
        const LogSite *site = &source.sites[i];
        size_t value_bytes = (size_t)program->logs.items[i].values.count * sizeof(LogRing);
        IMAGE_POINT(image, sites[i].message, image_string(image, site->message));
        if (value_bytes)
            IMAGE_POINT(image, sites[i].values, image_copy(image, site->values, value_bytes));
        sites[i].count_offset = site->count_offset;
        sites[i].entry = site->entry;
        sites[i].lines = site->lines;
        sites[i].headers = site->headers;
    }
    logs->bytes = source.bytes;
    logs->site_count = source.site_count;
    IMAGE_POINT(image, logs->sites, sites);
}

static void add_cpu_code(const Tables *tables, DeviceCode *code) {
    const Unit *unit = tables->unit;
    Image *image = tables->image;
    IMAGE_POINT(image, code->api, image_symbol(image, "polc_cpu_device"));
    IMAGE_POINT(image, code->program, add_cpu_program(tables));
    FOR_EACH (object, unit->cpu.objects)
        PUSH(unit->compiler, tables->link->objects, *object);
}

static void add_cuda_code(const Tables *tables, DeviceCode *code) {
    IMAGE_POINT(tables->image, code->api, image_symbol(tables->image, "polc_cuda_device"));
    IMAGE_POINT(tables->image, code->program, add_cuda_program(tables));
}

static const Artifact *add_artifact(const Tables *tables) {
    const Unit *unit = tables->unit;
    Image *image = tables->image;
    Artifact *artifact = IMAGE_NEW(image, Artifact, 1);
    artifact->api.version = POLC_ABI_VERSION;
    artifact->api.size = sizeof artifact->api;
    IMAGE_POINT(image, artifact->api.info, add_info(tables));
#define POINT_TO_RUNTIME(name)                                                                     \
    IMAGE_POINT(image, artifact->api.name, image_symbol(image, "polc_runtime_" #name));
    API_FUNCTIONS(POINT_TO_RUNTIME)
#undef POINT_TO_RUNTIME
    size_t offset_bytes = ((size_t)unit->program->states.count + 1) * sizeof(int64_t);
    IMAGE_POINT(image, artifact->state_offsets,
                image_copy(image, state_offsets(unit->compiler, unit->program), offset_bytes));
    add_faults(image, unit->program, &artifact->faults);
    add_logs(image, unit->program, &artifact->logs);
    if (unit->cpu_plan)
        add_cpu_code(tables, &artifact->cpu);
    if (unit->cuda_plan)
        add_cuda_code(tables, &artifact->cuda);
    return artifact;
}

static void print_exports(const Tables *tables, const polc_api *api) {
    Text *out = &tables->link->assembly;
    const char *architecture = tables->link->architecture;
    PublicNames names = public_names(out->compiler, tables->unit->info);
    image_print_export(out, architecture,
                       &(ImageExport){"polc_get_api", "polc_runtime_get_api", 1, false, api});
    image_print_export(
        out, architecture,
        &(ImageExport){names.create_checked, "polc_runtime_create_typed", 4, true, api});
    for (int32_t i = 0; i < tables->unit->info->entry_count; i++) {
        TypedEntry *entry = IMAGE_NEW(tables->image, TypedEntry, 1);
        IMAGE_POINT(tables->image, entry->api, api);
        entry->index = i;
        image_print_export(
            out, architecture,
            &(ImageExport){names.entries[i].call, "polc_runtime_call_typed", 3, true, entry});
    }
}

void tables_write(const Unit *unit, LinkInputs *out) {
    Image image = {unit->compiler};
    Tables tables = {unit, &image, out};
    const Constants *constants = (unit->cpu_plan ? unit->cpu_plan : unit->cuda_plan)->constants;
    tables.constants = add_blob(&tables, constants->bytes.items, (size_t)constants->bytes.count);
    print_exports(&tables, &add_artifact(&tables)->api);
    image_print(&out->assembly, &image);
}
