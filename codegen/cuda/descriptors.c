#include "codegen/cuda/descriptors.h"

#include "base/numbers.h"

#include <inttypes.h>

#define HIDDEN "__attribute__((visibility(\"hidden\")))"

static void print_numbers(Text *out, const int64_t *numbers, int count) {
    text_printf(out, "{%s", count ? "" : "0");
    for (int i = 0; i < count; i++)
        text_printf(out, "%s%" PRId64, i ? ", " : "", numbers[i]);
    text_printf(out, "}");
}

static void print_matrix(Text *out, const CudaMatrix *matrix) {
    text_printf(out, ",\n        {%d, %" PRId64 ", ", matrix->memory, matrix->offset);
    print_numbers(out, matrix->loop_strides, CUDA_LOOP_DEPTH);
    text_printf(out, ", %d, %d, %" PRId64 "}", matrix->is_transposed, matrix->leading_dimension,
                matrix->batch_stride);
}

static void print_launch(Text *out, const CudaLaunch *launch) {
    text_printf(out, "    {%d, %d, %d, ", launch->kind, launch->ends_stage, launch->slot);
    switch (launch->kind) {
    case CUDA_KERNEL:
        text_printf(out, ".kernel = {\"%s\", %u, %u", launch->kernel.name, launch->kernel.blocks,
                    launch->kernel.shared_bytes);
        break;
    case CUDA_GEMM:
        text_printf(out, ".gemm = {%d, %d, %d, %d", launch->gemm.m, launch->gemm.n, launch->gemm.k,
                    launch->gemm.batch);
        print_matrix(out, &launch->gemm.a);
        print_matrix(out, &launch->gemm.b);
        print_matrix(out, &launch->gemm.c);
        break;
    case CUDA_RANK_SUM:
        text_printf(out, ".sum = {%" PRId64 ", %" PRId64, launch->sum.offset, launch->sum.elements);
        break;
    case CUDA_LOOP:
        text_printf(out, ".loop = {%d, %d, %d, %d", launch->loop.count, launch->loop.depth,
                    launch->loop.reverse, launch->loop.length);
        break;
    }
    text_printf(out, "}},\n");
}

static void print_entry_arrays(Text *out, const LaunchList *list, int index) {
    const Entry *entry = list->plan->entry;
    text_printf(out, "static const int64_t cuda_inputs_%d[] = ", index);
    print_numbers(out, list->code.input_offsets, entry->inputs.count);
    text_printf(out, ";\nstatic const int64_t cuda_outputs_%d[] = ", index);
    print_numbers(out, list->code.output_offsets, entry->outputs.count);
    text_printf(out, ";\nstatic const CudaLaunch cuda_launches_%d[] = {\n", index);
    FOR_EACH (launch, list->launches)
        print_launch(out, &launch->code);
    text_printf(out, "%s};\n", list->launches.count ? "" : "    {0},\n");
}

static void print_entries(Text *out, const CudaProgram *program) {
    for (int i = 0; i < program->entries.count; i++)
        print_entry_arrays(out, &program->entries.items[i], i);
    text_printf(out, "static const CudaEntry cuda_entries[] = {\n");
    for (int i = 0; i < program->entries.count; i++) {
        const LaunchList *list = &program->entries.items[i];
        const CudaEntry *code = &list->code;
        text_printf(out,
                    "    {cuda_inputs_%d, cuda_outputs_%d, %" PRId64 ", %" PRId64 ", %" PRId64
                    ", %d, %d, %d, cuda_launches_%d, %d},\n",
                    i, i, code->words_offset, code->faults_offset, code->port_bytes,
                    code->reads_words, code->can_fault, code->reads_faults, i,
                    list->launches.count);
    }
    text_printf(out, "};\n");
}

static const char *add_blob(Text *out, CudaBuild *build, const void *bytes, size_t size) {
    if (size == 0)
        return "0";
    const char *symbol = string_format(out->compiler, "polc_cuda_blob_%d", build->blobs.count);
    PUSH(out->compiler, build->blobs, (CudaBlob){symbol, bytes, size});
    text_printf(out, "extern " HIDDEN " const unsigned char %s[];\n", symbol);
    return symbol;
}

void write_descriptors(Compiler *c, const CudaProgram *program, const Module *modules,
                       CudaBuild *build) {
    const Plan *plan = program->plan;
    Text out = {c}, cubins = {c};
    text_printf(&out, "#include \"runtime/cuda/code.h\"\n");
    for (const Module *module = modules; module < modules + program->archs.count; module++)
        text_printf(&cubins, "{%d, %s}, ", module->arch,
                    add_blob(&out, build, module->cubin, module->cubin_size));
    const char *ptx = add_blob(&out, build, modules->ptx, modules->ptx_size);
    const char *constants = add_blob(&out, build, plan->constants.items, plan->constants.count);
    int64_t scratch_bytes = 0;
    FOR_EACH (list, program->entries)
        scratch_bytes = max_i64(scratch_bytes, list->plan->scratch_bytes);

    text_printf(&out, "static const CudaImage cuda_cubins[] = {%s};\n", text_string(&cubins));
    print_entries(&out, program);
    text_printf(&out,
                HIDDEN " const CudaCode polc_cuda_code = {\n"
                       "    cuda_cubins, %d, {%d, %s}, %s, %d, %" PRId64 ", cuda_entries, %d};\n",
                program->archs.count, modules->arch, ptx, constants, plan->constants.count,
                scratch_bytes, program->allow_tf32);
    build->descriptors = text_string(&out);
}
