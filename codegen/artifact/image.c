#include "codegen/artifact/image.h"

#include "base/numbers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct ImageBlock {
    const char *label;
    size_t size;
    uint64_t words[];
};

static ImageBlock *new_block(Compiler *c, const char *label, size_t size) {
    size_t padded = (size_t)round_up((int64_t)size, sizeof(uint64_t));
    ImageBlock *block = compiler_alloc(c, sizeof *block + padded, 1);
    block->label = label;
    block->size = padded;
    return block;
}

void *image_allocate(Image *image, size_t size) {
    Compiler *c = image->compiler;
    ImageBlock *block = new_block(c, string_format(c, ".L%d", image->blocks.count), size);
    PUSH(c, image->blocks, block);
    return block->words;
}

void *image_copy(Image *image, const void *bytes, size_t size) {
    void *copy = image_allocate(image, size);
    return size ? memcpy(copy, bytes, size) : copy;
}

const char *image_string(Image *image, const char *text) {
    return image_copy(image, text, strlen(text) + 1);
}

void *image_symbol(Image *image, const char *name) {
    return new_block(image->compiler, name, 0)->words;
}

void image_add_pointer(Image *image, const void *field) {
    PUSH(image->compiler, image->pointers, field);
}

static const char *label_of(const void *start) {
    return ((const ImageBlock *)((const char *)start - offsetof(ImageBlock, words)))->label;
}

static int compare_addresses(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)*(const void *const *)left;
    uintptr_t b = (uintptr_t)*(const void *const *)right;
    return (a > b) - (a < b);
}

static void print_word(Text *out, const Image *image, const uint64_t *word) {
    union {
        uint64_t number;
        const void *target;
    } value;
    memcpy(&value, word, sizeof value);
    if (bsearch(&word, image->pointers.items, (size_t)image->pointers.count, sizeof word,
                compare_addresses))
        text_printf(out, ".quad %s\n", label_of(value.target));
    else
        text_printf(out, ".quad %#" PRIx64 "\n", value.number);
}

void image_print(Text *out, Image *image) {
    qsort(image->pointers.items, (size_t)image->pointers.count, sizeof *image->pointers.items,
          compare_addresses);
    text_printf(out, ".section .data.rel.ro, \"aw\"\n.balign 8\n");
    FOR_EACH (block, image->blocks) {
        text_printf(out, "%s:\n", (*block)->label);
        for (size_t i = 0; i < (*block)->size / sizeof(uint64_t); i++)
            print_word(out, image, &(*block)->words[i]);
    }
}

void image_print_export(Text *out, const char *architecture, const ImageExport *export) {
    /* A status is returned through a pointer, for which AArch64 has a register of its own. */
    static const char *const x86_arguments[] = {"rdi", "rsi", "rdx", "rcx", "r8", "r9"};
    const char *name = export->name, *label = label_of(export->block);
    int last = export->argument_count;
    text_printf(out, ".text\n.balign 16\n.globl %s\n.type %s, %%function\n%s:\n", name, name, name);
    if (strcmp(architecture, "aarch64") == 0)
        text_printf(out, "adrp x%d, %s\nadd x%d, x%d, :lo12:%s\nb %s\n", last, label, last, last,
                    label, export->target);
    else
        text_printf(out, "lea %s(%%rip), %%%s\njmp %s\n", label,
                    x86_arguments[last + export->returns_status], export->target);
    text_printf(out, ".size %s, . - %s\n", name, name);
}
