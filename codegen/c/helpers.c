/* Cuts helpers.h into its functions. */
#include "codegen/artifact/embedded.h"
#include "codegen/c/printer.h"

INCLUDE_BYTES(portable_helpers, POLC_C_HELPERS);

static const char *defined_name(Compiler *c, const char *paragraph) {
    const char *end = strchr(strstr(paragraph, "static "), '('), *start = end;
    while (start[-1] != ' ')
        start--;
    return string_format(c, "%.*s", (int)(end - start), start);
}

void read_helpers(Printer *p) {
    Compiler *c = p->compiler;
    for (const char *gap = strstr(portable_helpers_start, "\n\n"); gap;) {
        const char *start = gap + 2;
        gap = strstr(start, "\n\n");
        const char *end = gap ? gap + 1 : portable_helpers_end;
        const char *text = string_format(c, "%.*s", (int)(end - start), start);
        PUSH(c, p->helpers, (Helper){claim_identifier(&p->names, defined_name(c, text)), text});
    }
}

const char *use_helper(Printer *p, const char *name) {
    FOR_EACH (helper, p->helpers) {
        if (strcmp(helper->name, name) == 0) {
            helper->is_used = true;
            return name;
        }
    }
    fail_internal(p->compiler, "portable C has no function %s", name);
}
