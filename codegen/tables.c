#include "codegen/tables.h"

#include "codegen/explain.h"
#include "codegen/names.h"
#include "codegen/summary.h"

#include <inttypes.h>

static void add_blob(LinkInputs *link, const char *symbol, const void *bytes, size_t size) {
    PUSH(link->tables.compiler, link->blobs, (Blob){symbol, bytes, size});
    text_printf(&link->tables, "extern const char %s[] __attribute__((visibility(\"hidden\")));\n",
                symbol);
}

/* An array literal ends in a spare zero, since C has no empty ones. */
static void print_tensor(Text *out, const polc_tensor_info *tensor) {
    text_printf(out, "  &(const polc_tensor_info){");
    print_c_string(out, tensor->name);
    text_printf(out, ", %d, {%d, %d, 1}, %d, (const int64_t[]){", tensor->role, tensor->dtype.code,
                tensor->dtype.bits, tensor->ndim);
    for (int axis = 0; axis < tensor->ndim; axis++)
        text_printf(out, "%" PRId64 ", ", tensor->shape[axis]);
    text_printf(out, "0}, (const int32_t[]){");
    for (int axis = 0; axis < tensor->ndim; axis++)
        text_printf(out, "%d, ", tensor->bounds[axis]);
    text_printf(out, "0}, %" PRId64 ", %" PRId64 "},\n", tensor->bytes, tensor->index_limit);
}

static void print_tensors(Text *out, const polc_tensor_info *const *tensors, int32_t count) {
    text_printf(out, "(const polc_tensor_info *const[]){\n");
    for (int32_t i = 0; i < count; i++)
        print_tensor(out, tensors[i]);
    text_printf(out, "0},\n");
}

static void print_strings(Text *out, const char *const *strings, int32_t count) {
    text_printf(out, "(const char *const[]){");
    for (int32_t i = 0; i < count; i++) {
        print_c_string(out, strings[i]);
        text_printf(out, ", ");
    }
    text_printf(out, "0},\n");
}

static void print_stage_labels(Text *out, const Unit *unit, int entry) {
    Compiler *c = unit->compiler;
    VEC(const char *) cpu = {0}, cuda = {0};
    if (unit->cpu_plan) {
        StageList stages = list_stages(c, &unit->cpu_plan->entries[entry]);
        FOR_EACH (listed, stages)
            PUSH(c, cpu, stage_label(c, listed));
    }
    if (unit->cuda_plan)
        FOR_EACH (launch, unit->cuda.entries[entry].launches)
            PUSH(c, cuda, launch_label(c, launch));
    text_printf(out, "%d, %d, ", cpu.count, cuda.count);
    print_strings(out, cpu.items, cpu.count);
    print_strings(out, cuda.items, cuda.count);
}

static void print_entry(Text *out, const Unit *unit, int index) {
    const polc_entry_info *entry = unit->info->entries[index];
    text_printf(out, "&(const polc_entry_info){");
    print_c_string(out, entry->name);
    text_printf(out, ", %d, %d, %d,\n", entry->input_count, entry->output_count,
                entry->bound_count);
    print_tensors(out, entry->inputs, entry->input_count);
    print_tensors(out, entry->outputs, entry->output_count);
    text_printf(out, "(const polc_bound_info *const[]){");
    for (int32_t i = 0; i < entry->bound_count; i++) {
        text_printf(out, "&(const polc_bound_info){");
        print_c_string(out, entry->bounds[i]->name);
        text_printf(out, ", %" PRId64 "}, ", entry->bounds[i]->limit);
    }
    text_printf(out, "0},\n");
    print_stage_labels(out, unit, index);
    text_printf(out, "},\n");
}

static void add_texts(const Unit *unit, LinkInputs *link) {
    const char *text = explain_as_text(unit), *json = explain_as_json(unit);
    const char *dot = explain_as_dot(unit);
    add_blob(link, "polc_explain_text", text, strlen(text));
    add_blob(link, "polc_explain_json", json, strlen(json));
    add_blob(link, "polc_explain_dot", dot, strlen(dot));
    for (int32_t i = 0; i < unit->info->source_count; i++) {
        const char *source = unit->info->sources[i]->text;
        add_blob(link, string_format(unit->compiler, "polc_source_%d", i), source, strlen(source));
    }
}

static void print_info(Text *out, const Unit *unit) {
    const polc_info *info = unit->info;
    text_printf(out, "static const polc_info polc_description = {\"%s\", \"%s\", %u,\n", info->name,
                info->compiler_version, info->features);
    text_printf(out, "0x%" PRIx64 "u, 0x%" PRIx64 "u, %d, %d, %d, %d,\n", info->signature,
                info->fingerprint, info->entry_count, info->state_count, info->source_count,
                info->define_count);
    text_printf(out, "(const polc_entry_info *const[]){\n");
    for (int32_t i = 0; i < info->entry_count; i++)
        print_entry(out, unit, i);
    text_printf(out, "0},\n");
    print_tensors(out, info->states, info->state_count);
    text_printf(out, "(const polc_source_info *const[]){");
    for (int32_t i = 0; i < info->source_count; i++) {
        text_printf(out, "&(const polc_source_info){");
        print_c_string(out, info->sources[i]->path);
        text_printf(out, ", polc_source_%d}, ", i);
    }
    text_printf(out, "0},\n");
    print_strings(out, info->defines, info->define_count);
    text_printf(out, "polc_explain_text, polc_explain_json, polc_explain_dot};\n");
}

static void print_artifact(Text *out, const Unit *unit) {
    const int64_t *offsets = state_offsets(unit->compiler, unit->program);
    text_printf(out, "static const Artifact polc_this = {ARTIFACT_API(&polc_description),\n"
                     "(const int64_t[]){");
    for (int i = 0; i <= unit->program->states.count; i++)
        text_printf(out, "%" PRId64 ", ", offsets[i]);
    text_printf(out, "},\n{%s}, {%s}};\n",
                unit->cpu_plan ? "&polc_cpu_device, &polc_cpu_program" : "0",
                unit->cuda_plan ? "&polc_cuda_device, &polc_cuda_code" : "0");
}

/* The model's names appear only as assembler labels, where no word of C means anything. */
static void start_export(Text *out, const char *declaration, const char *symbol) {
    text_printf(out, "__attribute__((visibility(\"default\"))) %s __asm__(\"%s\");\n%s {\n",
                declaration, symbol, declaration);
}

static void print_exports(Text *out, const polc_info *info) {
    Compiler *c = out->compiler;
    PublicNames names = public_names(c, info);
    start_export(out, "const polc_api *polc_get_api(uint32_t version)", "polc_get_api");
    text_printf(out, "    return version == POLC_ABI_VERSION ? &polc_this.api : NULL;\n}\n");
    start_export(out,
                 "polc_status polc_export_create(uint64_t signature, const polc_options *options, "
                 "size_t size, polc_model **model)",
                 names.create_checked);
    text_printf(out, "    return polc_runtime_create_typed(&polc_this.api, signature, options, "
                     "size, model);\n}\n");
    for (int32_t i = 0; i < info->entry_count; i++) {
        const char *declaration = string_format(
            c, "polc_status polc_export_%d(polc_model *model, const void **in, void **out)", i);
        start_export(out, declaration, names.entries[i].call);
        text_printf(out,
                    "    return polc_runtime_call_typed(&polc_this.api, model, %d, in, out, "
                    "in ? (const int64_t *)(in + %d) : NULL);\n}\n",
                    i, info->entries[i]->input_count);
    }
}

void tables_write(const Unit *unit, LinkInputs *out) {
    Compiler *c = unit->compiler;
    text_printf(&out->tables, "#include \"runtime/artifact.h\"\n");
    if (unit->cpu_plan) {
        add_blob(out, "polc_cpu_constants", unit->cpu_plan->constants.items,
                 (size_t)unit->cpu_plan->constants.count);
        cpu_tables_print(&out->tables, unit);
        FOR_EACH (object, unit->cpu.objects)
            PUSH(c, out->objects, *object);
    }
    if (unit->cuda_plan) {
        text_printf(&out->tables, "%s", unit->cuda.descriptors);
        FOR_EACH (blob, unit->cuda.blobs)
            PUSH(c, out->blobs, (Blob){blob->symbol, blob->bytes, blob->size});
    }
    add_texts(unit, out);
    print_info(&out->tables, unit);
    print_artifact(&out->tables, unit);
    print_exports(&out->tables, unit->info);
}
