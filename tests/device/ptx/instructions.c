/* Decodes one instruction. Arithmetic is looked up in the table of forms; accesses.c has
 * what uses memory, and the rest is here. */
#include "tests/device/ptx/decode.h"

static bool decode_form(Parser *p, Word mnemonic) {
    const Form *form = find_joined("", mnemonic);
    if (!form)
        return false;
    bool converts = word_drop(&mnemonic, "cvt."), is_wide = form->result_bytes == 8;
    Operand target = converts ? parse_register(p) : (Operand){parse_output(p, is_wide), is_wide};
    Instruction instruction = p->blank;
    instruction.compute = form->compute;
    instruction.element_bytes = is_wide ? 8 : 4;
    instruction.outputs[0] = narrow_stand_in(p, target, is_wide);
    for (int i = 0; i < FORM_INPUTS && form->input_bytes[i]; i++) {
        comma(p);
        instruction.inputs[i] = parse_input(p, form->input_bytes[i] == 8, converts);
    }
    append(p, &instruction, DO_COMPUTE);
    extend(p, target, instruction.outputs[0], form->is_signed);
    return true;
}

/* The forms of mov that split a register into halves, or join one from them. */
static bool decode_move(Parser *p, Word modifiers) {
    bool is_wide = word_is(modifiers, ".b64");
    if (!is_wide && !word_is(modifiers, ".b32"))
        return false;
    if (lexer_accept(&p->lexer, "{")) {
        Ref low = parse_output(p, false);
        comma(p);
        Ref high = parse_output(p, false);
        lexer_expect(&p->lexer, "}");
        Ref whole = parse_next_input(p, is_wide);
        emit_form(p, is_wide ? "cvt.u32.u64" : "cvt.u16.u32", low, whole, NO_REF);
        emit_form(p, is_wide ? "{high}.u64" : "{high}.u32", high, whole, NO_REF);
        return true;
    }
    Ref whole = parse_output(p, is_wide);
    comma(p);
    if (!lexer_accept(&p->lexer, "{")) {
        emit_form(p, is_wide ? "mov.u64" : "mov.u32", whole, parse_input(p, is_wide, false),
                  NO_REF);
        return true;
    }
    Ref low = parse_input(p, false, false);
    Ref high = parse_next_input(p, false);
    lexer_expect(&p->lexer, "}");
    emit_form(p, is_wide ? "{join}.u64" : "{join}.u32", whole, low, high);
    return true;
}

static bool decode_grid_control(Parser *p, Word modifiers) {
    bool waits = word_is(modifiers, ".wait");
    emit(p, waits ? DO_AWAIT_PREDECESSOR : DO_LAUNCH_DEPENDENTS);
    return p->module->target >= 90 && (waits || word_is(modifiers, ".launch_dependents"));
}

static bool is_plain_or_uniform(Word modifiers) {
    return modifiers.length == 0 || word_is(modifiers, ".uni");
}

static void emit_branch(Parser *p, Word label) {
    PUSH(p->compiler, p->body->branches, (Label){label, p->kernel->code.count});
    emit(p, DO_BRANCH);
}

static bool decode_branch(Parser *p, Word modifiers) {
    emit_branch(p, lexer_take(&p->lexer));
    return is_plain_or_uniform(modifiers);
}

static bool decode_return(Parser *p, Word modifiers) {
    if (p->body->depth > 0)
        emit_branch(p, (Word){0});
    else
        emit(p, DO_EXIT);
    return is_plain_or_uniform(modifiers);
}

static bool decode_call(Parser *p, Word modifiers) {
    parse_call(p);
    return is_plain_or_uniform(modifiers);
}

static bool decode_exit(Parser *p, Word modifiers) {
    emit(p, DO_EXIT);
    return modifiers.length == 0;
}

static bool decode_trap(Parser *p, Word modifiers) {
    emit(p, DO_TRAP);
    return modifiers.length == 0;
}

static bool decode_barrier(Parser *p, Word modifiers) {
    if (word_is(modifiers, ".warp.sync")) {
        Ref members = parse_input(p, false, false);
        emit(p, DO_WARP_BARRIER)->inputs[0] = members;
        return true;
    }
    emit(p, DO_BARRIER);
    return word_is(modifiers, ".sync") && lexer_accept(&p->lexer, "0");
}

static bool take_variant(Word modifiers, const char *const *names, int count, Instruction *out) {
    for (int i = 0; i < count; i++) {
        out->variant = (uint8_t)i;
        if (word_is(modifiers, names[i]))
            return true;
    }
    return false;
}

/* shfl d["|" p], value, lane, clamp, members */
static bool decode_shuffle(Parser *p, Word modifiers) {
    static const char *const modes[] = {".sync.up.b32", ".sync.down.b32", ".sync.bfly.b32",
                                        ".sync.idx.b32"};
    Instruction shuffle = p->blank;
    if (!take_variant(modifiers, modes, COUNT(modes), &shuffle))
        return false;
    shuffle.outputs[0] = parse_output(p, false);
    if (lexer_accept(&p->lexer, "|"))
        shuffle.outputs[1] = parse_output(p, false);
    for (int i = 1; i <= 3; i++)
        shuffle.inputs[i] = parse_next_input(p, false);
    shuffle.inputs[0] = parse_next_input(p, false);
    append(p, &shuffle, DO_SHUFFLE);
    return true;
}

/* vote d, predicate, members */
static bool decode_vote(Parser *p, Word modifiers) {
    static const char *const modes[] = {".sync.all.pred", ".sync.any.pred", ".sync.ballot.b32"};
    Instruction vote = p->blank;
    if (!take_variant(modifiers, modes, COUNT(modes), &vote))
        return false;
    vote.outputs[0] = parse_output(p, false);
    vote.inputs[1] = parse_next_input(p, false);
    vote.inputs[0] = parse_next_input(p, false);
    append(p, &vote, DO_VOTE);
    return true;
}

/* mma {d0..d3}, {a0..a3}, {b0, b1}, {c0..c3}. It always takes the whole warp. */
static bool decode_mma(Parser *p, Word modifiers) {
    static const char *const types[] = {
        [MMA_TF32] = ".sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32",
        [MMA_BF16] = ".sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"};
    Instruction mma = p->blank;
    if (!take_variant(modifiers, types, COUNT(types), &mma) || p->module->target < 80)
        return false;
    for (int i = 0; i < 4; i++) {
        before_item(p, i, 4);
        mma.outputs[i] = parse_output(p, false);
    }
    before_item(p, 4, 4);
    parse_inputs(p, mma.inputs, 4, false);
    parse_inputs(p, mma.inputs + 4, 2, false);
    parse_inputs(p, mma.inputs + 6, 4, false);
    append(p, &mma, DO_MMA);
    return true;
}

static bool decode(Parser *p, Word mnemonic) {
    static const struct {
        const char *opcode;
        Decoder *decoder;
    } decoders[] = {
        {"ld", decode_load},
        {"st", decode_store},
        {"atom", decode_atomic},
        {"red", decode_reduction},
        {"cvta", decode_cvta},
        {"bra", decode_branch},
        {"ret", decode_return},
        {"call", decode_call},
        {"exit", decode_exit},
        {"trap", decode_trap},
        {"bar", decode_barrier},
        {"shfl", decode_shuffle},
        {"vote", decode_vote},
        {"mma", decode_mma},
        {"mov", decode_move},
        {"cp", decode_copy},
        {"griddepcontrol", decode_grid_control},
    };
    for (int i = 0; i < COUNT(decoders); i++) {
        Word modifiers = mnemonic;
        if (word_drop(&modifiers, decoders[i].opcode) &&
            (modifiers.length == 0 || *modifiers.start == '.') && decoders[i].decoder(p, modifiers))
            return true;
    }
    return decode_form(p, mnemonic);
}

/* instruction = ["@" ["!"] predicate] mnemonic operands ";" */
void parse_instruction(Parser *p) {
    p->blank = (Instruction){.line = p->lexer.line};
    if (lexer_accept(&p->lexer, "@")) {
        p->blank.is_guard_negated = lexer_accept(&p->lexer, "!");
        p->blank.guard = parse_output(p, false);
    }
    Word mnemonic = lexer_take(&p->lexer);
    if (!decode(p, mnemonic))
        lexer_fail(&p->lexer, "unknown instruction form", mnemonic);
    lexer_expect(&p->lexer, ";");
    p->unused_bytes = 0;
}
