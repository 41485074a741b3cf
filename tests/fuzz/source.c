/* Any text is either a program whose graph is valid, before and after autodiff, or gets a
 * diagnostic that is not an internal error. */
#include "frontend/frontend.h"
#include "frontend/syntax/syntax.h"
#include "ir/verify.h"
#include "passes/pipeline.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Less than polc's own, so that inputs which only unroll a lot end soon. */
static const size_t MEMORY_LIMIT = (size_t)32 << 20;

static void compile(Compiler *c, void *context) {
    Source *given = context;
    char *text = memcpy(NEW_ARRAY(c, char, given->size + 1), given->text, given->size);
    given->text = text;
    /* Most inputs end here, and are spared the far longer work of loading the library. */
    parse_file(&(Names){c}, given);
    FrontendOptions options = {.data_parallel = given->size & 1, .guard = given->size & 2};
    PUSH(c, options.sources, given);
    Sources used;
    Program *program = frontend_compile(c, given->path, &options, &used);
    program_verify(c, program, "frontend");
    run_reference_pipeline(c, program);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    Compiler c;
    compiler_init(&c);
    c.memory_limit = MEMORY_LIMIT;
    Source source = {"fuzz.ir", (const char *)bytes, size};
    if (!compiler_try(&c, compile, &source) && strncmp(c.error, "polc: internal", 14) == 0) {
        fputs(c.error, stderr);
        abort();
    }
    compiler_free(&c);
    return 0;
}
