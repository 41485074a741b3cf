/* NAME.c: the weights, the helpers that it uses, and the functions. */
#include "codegen/c/printer.h"

#include <inttypes.h>

/* <math.h> and <stdint.h> have many macros, which differ from one system to the next. */
static bool could_be_macro(const char *name) {
    static const char *const starts[] = {"M_",    "FP_",      "HUGE",  "INT",   "UINT",
                                         "MATH_", "MAXFLOAT", "SIG_",  "SNAN",  "WCHAR_",
                                         "WINT_", "PTRDIFF_", "SIZE_", "math_", "signgam"};
    for (int i = 0; i < COUNT(starts); i++)
        if (strncmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static const char *claim(Printer *p, const char *name) {
    return claim_identifier(&p->names,
                            could_be_macro(name) ? string_format(p->compiler, "%s_", name) : name);
}

static void reserve_library_names(Printer *p) {
    static const char *const types[] = {"float_t", "double_t", "int8_t",   "int16_t",
                                        "int32_t", "uint16_t", "uint32_t", "std"};
    for (int i = 0; i < COUNT(types); i++)
        claim_identifier(&p->names, types[i]);
    for (Op op = OP_NEG; op <= OP_PHILOX; op++)
        if (libm_function(op))
            claim_identifier(&p->names, libm_function(op));
    read_helpers(p);
}

/* The user's names come first, so that it is ours that give way. */
static void choose_names(Printer *p, const char *prefix) {
    Compiler *c = p->compiler;
    const Entry *entry = p->frozen->entry;
    reserve_library_names(p);
    p->function = claim_identifier(&p->names, string_format(c, "%s_%s", prefix, entry->name));
    p->checked_function = claim_identifier(&p->names, string_format(c, "%s_checked", p->function));
    p->inputs = NEW_ARRAY(c, const char *, entry->inputs.count);
    for (int i = 0; i < entry->inputs.count; i++)
        p->inputs[i] = claim(p, entry->inputs.items[i].name);
    p->bounds = NEW_ARRAY(c, const char *, entry->bounds.count);
    for (int i = 0; i < entry->bounds.count; i++)
        p->bounds[i] = claim(p, entry->bounds.items[i].name);
    p->outputs = NEW_ARRAY(c, const char *, entry->outputs.count);
    for (int i = 0; i < entry->outputs.count; i++)
        p->outputs[i] = claim(p, frozen_output_name(c, entry, i));
    p->states = NEW_ARRAY(c, const char *, p->frozen->program->states.count);
    FOR_EACH (state, p->frozen->program->states)
        p->states[(*state)->index] = claim(p, string_format(c, "frozen_%s", (*state)->name));
}

static void print_bound_checks(Printer *p) {
    for (int i = 0; i < p->frozen->entry->bounds.count; i++) {
        int64_t limit = p->frozen->entry->bounds.items[i].limit;
        open_block(p, "if (%s < 1 || %s > %" PRId64 ")", p->bounds[i], p->bounds[i], limit);
        print_line(p, "return \"%s must be from 1 to %" PRId64 "\";", p->bounds[i], limit);
        close_blocks(p, 1);
    }
}

/* Takes what has been printed so far. */
static const char *take_code(Printer *p) {
    const char *code = text_string(&p->code);
    p->code = (Text){p->compiler};
    return code;
}

static const char *function_body(Printer *p) {
    p->depth = 1;
    print_bound_checks(p);
    declare_buffers(p);
    const char *declarations = take_code(p);
    print_stages(p, &p->plan->stages);
    text_printf(&p->code, "\n");
    print_copies_to_outputs(p);
    print_line(p, "return %s;", p->can_fault ? local_name(p, "fault") : "NULL");
    const char *statements = take_code(p);
    if (p->row_length)
        print_line(p, "float %s[%" PRId64 "] = {0};", local_name(p, "product"), p->row_length);
    p->array_bytes += p->row_length * dtype_bytes(F32);
    if (p->can_fault)
        print_line(p, "const char *%s = NULL;", local_name(p, "fault"));
    return string_format(p->compiler, "%s%s\n%s", declarations, take_code(p), statements);
}

PortableFiles portable_print(Compiler *c, const Frozen *frozen, const EntryPlan *plan,
                             PortableNames names) {
    Printer printer = {c, frozen, plan, .names = {c}, .code = {c}}, *p = &printer;
    choose_names(p, names.prefix);
    const char *body = function_body(p);
    Text states = {c}, out = {c};
    p->state_bytes = print_states(p, &states);
    text_printf(&out, "%s#include \"%s\"\n\n#include <math.h>\n#include <stddef.h>\n",
                summary_text(p), names.header);
    text_append(&out, text_string(&states), states.size);
    FOR_EACH (helper, p->helpers)
        if (helper->is_used)
            text_printf(&out, "\n%s", helper->text);
    text_printf(&out, "\n%s {\n%s}\n", signature_text(p, "const char *", p->checked_function),
                body);
    text_printf(&out, "\n%s {\n    %s;\n}\n", signature_text(p, "void ", p->function),
                signature_text(p, NULL, p->checked_function));
    return (PortableFiles){text_string(&out), header_text(p)};
}
