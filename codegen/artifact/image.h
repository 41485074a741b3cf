/* Constant data for an artifact. It is built here as the runtime's own structs, which every target
 * lays out alike, and printed for the assembler, which is far quicker than a C compiler. */
#ifndef POLC_CODEGEN_ARTIFACT_IMAGE_H
#define POLC_CODEGEN_ARTIFACT_IMAGE_H

#include "base/text.h"
#include "base/vec.h"

typedef struct ImageBlock ImageBlock;

/* Start one with `Image image = {c};`. */
typedef struct {
    Compiler *compiler;
    VEC(ImageBlock *) blocks;
    VEC(const void *) pointers; /* The fields that IMAGE_POINT has set. */
} Image;

/* A zeroed block. Set its members one by one, so that padding stays zero. */
__attribute__((returns_nonnull)) void *image_allocate(Image *image, size_t size);
#define IMAGE_NEW(image, type, count)                                                              \
    ((type *)image_allocate(image, sizeof(type) * (size_t)(count)))
/* A block of data that holds no pointers. */
void *image_copy(Image *image, const void *bytes, size_t size);
const char *image_string(Image *image, const char *text);
/* Stands for a symbol that is defined elsewhere in the link. */
void *image_symbol(Image *image, const char *name);

/* Makes a field of a block point to the start of another, or to a symbol. */
#define IMAGE_POINT(image, field, target) ((field) = (target), image_add_pointer(image, &(field)))
void image_add_pointer(Image *image, const void *field);

/* Exports a function that calls `target` with its own arguments, and then `block`. */
typedef struct {
    const char *name, *target;
    int argument_count;
    bool returns_status;
    const void *block;
} ImageExport;

void image_print(Text *out, Image *image);
void image_print_export(Text *out, const char *architecture, const ImageExport *export);

#endif
