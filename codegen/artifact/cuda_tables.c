/* The launches and the cubins of the CUDA plan, as runtime/cuda/code.h has them. */
#include "codegen/artifact/tables.h"

#include "base/numbers.h"
#include "runtime/artifact.h"

static void set_matrix(CudaMatrix *matrix, const CudaMatrix *source) {
    matrix->memory = source->memory;
    matrix->offset = source->offset;
    memcpy(matrix->loop_strides, source->loop_strides, sizeof matrix->loop_strides);
    matrix->is_transposed = source->is_transposed;
    matrix->leading_dimension = source->leading_dimension;
    matrix->batch_stride = source->batch_stride;
}

static void set_gemm(CudaGemm *gemm, const CudaGemm *source) {
    gemm->m = source->m;
    gemm->n = source->n;
    gemm->k = source->k;
    gemm->batch = source->batch;
    gemm->precision = source->precision;
    set_matrix(&gemm->a, &source->a);
    set_matrix(&gemm->b, &source->b);
    set_matrix(&gemm->c, &source->c);
}

static void set_launch(Image *image, CudaLaunch *launch, const CudaLaunch *source) {
    launch->kind = source->kind;
    launch->ends_stage = source->ends_stage;
    launch->slot = source->slot;
    switch (source->kind) {
    case CUDA_KERNEL:
        IMAGE_POINT(image, launch->kernel.name, image_string(image, source->kernel.name));
        launch->kernel.blocks = source->kernel.blocks;
        launch->kernel.shared_bytes = source->kernel.shared_bytes;
        launch->kernel.module = source->kernel.module;
        launch->kernel.copy = source->kernel.copy;
        launch->kernel.starts_early = source->kernel.starts_early;
        break;
    case CUDA_GEMM: set_gemm(&launch->gemm, &source->gemm); break;
    case CUDA_RANK_SUM: launch->sum = source->sum; break;
    case CUDA_LOOP:
        launch->loop.count = source->loop.count;
        launch->loop.depth = source->loop.depth;
        launch->loop.reverse = source->loop.reverse;
        launch->loop.is_replayed = source->loop.is_replayed;
        launch->loop.pause_every = source->loop.pause_every;
        launch->loop.counted_steps = source->loop.counted_steps;
        launch->loop.length = source->loop.length;
        break;
    }
}

static const int64_t *add_offsets(Image *image, const int64_t *offsets, int count) {
    return image_copy(image, offsets, (size_t)count * sizeof *offsets);
}

static void set_entry(Image *image, CudaEntry *code, const CudaEntry *source, const Entry *entry) {
    IMAGE_POINT(image, code->input_offsets,
                add_offsets(image, source->input_offsets, entry->inputs.count));
    IMAGE_POINT(image, code->output_offsets,
                add_offsets(image, source->output_offsets, entry->outputs.count));
    code->words_offset = source->words_offset;
    code->faults_offset = source->faults_offset;
    code->port_bytes = source->port_bytes;
    code->reads_words = source->reads_words;
    code->counted_steps = source->counted_steps;
    code->can_fault = source->can_fault;
    code->reads_faults = source->reads_faults;
    CudaLaunch *launches = IMAGE_NEW(image, CudaLaunch, source->launch_count);
    for (int i = 0; i < source->launch_count; i++)
        set_launch(image, &launches[i], &source->launches[i]);
    IMAGE_POINT(image, code->launches, launches);
    code->launch_count = source->launch_count;
}

static void set_image(const Tables *tables, CudaImage *target, int arch, bool is_ptx) {
    const CudaBuild *build = &tables->unit->cuda;
    const unsigned char **modules =
        IMAGE_NEW(tables->image, const unsigned char *, build->module_count);
    for (int i = 0; i < build->module_count; i++) {
        const CudaBinary *binary = &build->binaries[i * build->arch_count + arch];
        IMAGE_POINT(tables->image, modules[i],
                    is_ptx ? add_blob(tables, binary->ptx, binary->ptx_size)
                           : add_blob(tables, binary->cubin, binary->cubin_size));
    }
    target->arch = build->binaries[arch].arch;
    IMAGE_POINT(tables->image, target->modules, modules);
}

static void set_images(const Tables *tables, CudaCode *code) {
    const CudaBuild *build = &tables->unit->cuda;
    CudaImage *cubins = IMAGE_NEW(tables->image, CudaImage, build->arch_count);
    for (int arch = 0; arch < build->arch_count; arch++)
        set_image(tables, &cubins[arch], arch, false);
    IMAGE_POINT(tables->image, code->cubins, cubins);
    code->cubin_count = build->arch_count;
    set_image(tables, &code->ptx, 0, true);
    code->module_count = build->module_count;
}

const CudaCode *add_cuda_program(const Tables *tables) {
    const Unit *unit = tables->unit;
    const Plan *plan = unit->cuda_plan;
    Image *image = tables->image;
    int count = unit->program->entries.count;
    CudaCode *code = IMAGE_NEW(image, CudaCode, 1);
    CudaEntry *entries = IMAGE_NEW(image, CudaEntry, count + 1);
    for (int i = 0; i <= count; i++) {
        const EntryPlan *entry = i < count ? &plan->entries[i] : &plan->init;
        set_entry(image, &entries[i], &unit->cuda.code[i], entry->entry);
        code->scratch_bytes =
            max_i64(code->scratch_bytes, member_count(unit->info) * member_scratch_bytes(entry));
    }
    IMAGE_POINT(image, code->entries, entries);
    set_images(tables, code);
    IMAGE_POINT(image, code->constants, tables->constants);
    code->constant_bytes = plan->constants->bytes.count;
    return code;
}
