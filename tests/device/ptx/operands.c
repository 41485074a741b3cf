/* Resolves an instruction's operands to rows. */
#include "tests/device/ptx/parser.h"

#include "base/numbers.h"
#include "tests/device/ptx/forms.h"

#include <ctype.h>
#include <stdlib.h>

static bool names_symbol(Word name, const Symbol *symbol, int *out_number) {
    if (symbol->count == 0)
        return words_equal(name, symbol->name);
    int stem = name.length;
    while (stem > 0 && isdigit((unsigned char)name.start[stem - 1]))
        stem--;
    if (stem == name.length || !words_equal((Word){name.start, stem}, symbol->name))
        return false;
    long number = strtol(name.start + stem, NULL, 10);
    if (number < symbol->count && out_number)
        *out_number = (int)number;
    return number < symbol->count;
}

Symbol *find_symbol(Parser *p, Word name, int *out_number) {
    for (int i = p->symbols.count - 1; i >= 0; i--) {
        Symbol *symbol = &p->symbols.items[i];
        if (!names_symbol(name, symbol, out_number))
            continue;
        if (symbol->space == SPACE_SHARED && symbol->address == 0) {
            int offset = (int)round_up(p->kernel->shared_bytes, symbol->alignment);
            symbol->address = STATIC_SHARED_START + (uint64_t)offset;
            p->kernel->shared_bytes = offset + symbol->bytes;
        }
        return symbol;
    }
    lexer_fail(&p->lexer, "unknown name", name);
}

Operand new_register(Parser *p, bool is_wide) {
    PUSH(p->compiler, p->rows.is_wide, is_wide);
    return (Operand){2 * (Ref)(p->rows.is_wide.count - 1), is_wide};
}

Ref constant_row(Parser *p, uint64_t value, bool is_wide) {
    Ref next = CONSTANT_BANK;
    FOR_EACH (constant, p->rows.constants) {
        if (constant->value == value && constant->is_wide == is_wide)
            return constant->ref;
        next += ROW_BYTES << constant->is_wide;
    }
    PUSH(p->compiler, p->rows.constants, (Constant){value, is_wide, next});
    return next;
}

Instruction *emit(Parser *p, Action action) {
    p->blank.action = (uint8_t)action;
    PUSH(p->compiler, p->kernel->code, p->blank);
    return &p->kernel->code.items[p->kernel->code.count - 1];
}

void emit_form(Parser *p, const char *form, Ref result, Ref a, Ref b) {
    Instruction *instruction = emit(p, DO_COMPUTE);
    const Form *found = form_find(form);
    instruction->compute = found->compute;
    instruction->element_bytes = found->result_bytes == 8 ? 8 : 4;
    instruction->outputs[0] = result;
    instruction->inputs[0] = a;
    instruction->inputs[1] = b;
}

static int find_special(Word name) {
    static const char *const names[] = {
        "%tid.x",   "%tid.y",   "%tid.z",    "%ntid.x",   "%ntid.y",   "%ntid.z", "%ctaid.x",
        "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z", "%laneid",
    };
    for (int i = 0; i < COUNT(names) && name.length > 5; i++)
        if (word_is(name, names[i]))
            return i;
    return -1;
}

static Operand register_of(const Parser *p, const Symbol *symbol, int number) {
    Ref index = (Ref)symbol->address + (Ref)number;
    return (Operand){2 * index, p->rows.is_wide.items[index]};
}

Operand parse_register(Parser *p) {
    Word name = lexer_take(&p->lexer);
    int number = 0;
    const Symbol *symbol = find_symbol(p, name, &number);
    if (!symbol->is_register)
        lexer_fail(&p->lexer, "expected a register, found", name);
    return register_of(p, symbol, number);
}

Ref parse_output(Parser *p, bool is_wide) {
    if (lexer_accept(&p->lexer, "_"))
        return NO_REF;
    Word name = p->lexer.token;
    Operand output = parse_register(p);
    if (output.is_wide != is_wide)
        lexer_fail(&p->lexer, "wrong width of", name);
    return output.ref;
}

static int64_t parse_displacement(Parser *p) {
    return lexer_accept(&p->lexer, "+") ? lexer_take_number(&p->lexer) : 0;
}

Ref parse_input(Parser *p, bool is_wide, bool may_narrow) {
    if (lexer_at_number(&p->lexer))
        return constant_row(p, (uint64_t)lexer_take_number(&p->lexer), is_wide);
    Word name = lexer_take(&p->lexer);
    int special = find_special(name), number = 0;
    Operand input;
    if (special >= 0) {
        input = new_register(p, false);
        Instruction *read = emit(p, DO_SPECIAL);
        read->variant = (uint8_t)special;
        read->outputs[0] = input.ref;
    } else {
        const Symbol *symbol = find_symbol(p, name, &number);
        if (!symbol->is_register)
            return constant_row(p, symbol->address + (uint64_t)parse_displacement(p), is_wide);
        input = register_of(p, symbol, number);
    }
    if (input.is_wide == is_wide)
        return input.ref;
    if (is_wide || !may_narrow)
        lexer_fail(&p->lexer, "wrong width of", name);
    Ref low = new_register(p, false).ref;
    emit_form(p, "cvt.u32.u64", low, input.ref, NO_REF);
    return low;
}

/* address = "[" (register | variable | number) ["+" number] "]" */
void parse_address(Parser *p, Instruction *access) {
    lexer_expect(&p->lexer, "[");
    Operand base = {NO_REF, true};
    if (lexer_at_number(&p->lexer)) {
        access->offset = lexer_take_number(&p->lexer);
    } else {
        int number = 0;
        const Symbol *symbol = find_symbol(p, lexer_take(&p->lexer), &number);
        if (symbol->is_register) {
            base = register_of(p, symbol, number);
        } else {
            access->offset = (int64_t)symbol->address;
            access->variant = (uint8_t)symbol->space;
        }
    }
    access->inputs[0] = base.ref == NO_REF ? constant_row(p, 0, true) : base.ref;
    access->has_wide_address = base.is_wide;
    access->offset += parse_displacement(p);
    lexer_expect(&p->lexer, "]");
}
