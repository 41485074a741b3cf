/* What the decoders of instructions share. */
#ifndef POLC_TESTS_DEVICE_PTX_DECODE_H
#define POLC_TESTS_DEVICE_PTX_DECODE_H

#include "tests/device/ptx/forms.h"
#include "tests/device/ptx/parser.h"

#include <stdio.h>

enum { FORM_NAME_LIMIT = 64 };

/* Each takes the modifiers that follow the opcode, and returns false if it does not know them. */
typedef bool Decoder(Parser *p, Word modifiers);

/* accesses.c */
Decoder decode_cvta, decode_load, decode_store, decode_atomic, decode_reduction, decode_copy;

static inline void comma(Parser *p) {
    lexer_expect(&p->lexer, ",");
}

static inline Ref parse_next_input(Parser *p, bool is_wide) {
    comma(p);
    return parse_input(p, is_wide, false);
}

static inline void append(Parser *p, const Instruction *instruction, Action action) {
    Instruction *slot = emit(p, action);
    *slot = *instruction;
    slot->action = (uint8_t)action;
}

static inline const Form *find_joined(const char *prefix, Word rest) {
    char name[FORM_NAME_LIMIT];
    snprintf(name, sizeof name, "%s%.*s", prefix, rest.length, rest.start);
    return form_find(name);
}

/* Loads and conversions may write a register that is wider than their type, and extend to it. */
static inline Ref narrow_stand_in(Parser *p, Operand target, bool is_wide) {
    if (is_wide && !target.is_wide)
        lexer_fail(&p->lexer, "the result is too wide for its register, before", p->lexer.token);
    return target.is_wide == is_wide ? target.ref : new_register(p, false).ref;
}

static inline void extend(Parser *p, Operand target, Ref written, bool is_signed) {
    if (written != target.ref)
        emit_form(p, is_signed ? "cvt.s64.s32" : "cvt.u64.u32", target.ref, written, NO_REF);
}

/* Reads what stands before item `index` of `count`, which are in braces if there are several. */
static inline void before_item(Parser *p, int index, int count) {
    if (count > 1)
        lexer_expect(&p->lexer, index == 0 ? "{" : index == count ? "}" : ",");
}

static inline void parse_inputs(Parser *p, Ref *inputs, int count, bool is_wide) {
    comma(p);
    for (int i = 0; i < count; i++) {
        before_item(p, i, count);
        inputs[i] = parse_input(p, is_wide, true);
    }
    before_item(p, count, count);
}

#endif
