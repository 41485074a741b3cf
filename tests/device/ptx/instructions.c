/* Decodes one instruction. Arithmetic is looked up in the table of forms; the rest is here. */
#include "tests/device/ptx/parser.h"

#include "tests/device/ptx/forms.h"

#include <stdio.h>

enum { FORM_NAME_LIMIT = 64 };

/* Each takes the modifiers that follow the opcode, and returns false if it does not know them. */
typedef bool Decoder(Parser *p, Word modifiers);

static void comma(Parser *p) {
    lexer_expect(&p->lexer, ",");
}

static Ref parse_next_input(Parser *p, bool is_wide) {
    comma(p);
    return parse_input(p, is_wide, false);
}

static void append(Parser *p, const Instruction *instruction, Action action) {
    Instruction *slot = emit(p, action);
    *slot = *instruction;
    slot->action = (uint8_t)action;
}

static const Form *find_joined(const char *prefix, Word rest) {
    char name[FORM_NAME_LIMIT];
    snprintf(name, sizeof name, "%s%.*s", prefix, rest.length, rest.start);
    return form_find(name);
}

/* Loads and conversions may write a register that is wider than their type, and extend to it. */
static Ref narrow_stand_in(Parser *p, Operand target, bool is_wide) {
    if (is_wide && !target.is_wide)
        lexer_fail(&p->lexer, "the result is too wide for its register, before", p->lexer.token);
    return target.is_wide == is_wide ? target.ref : new_register(p, false).ref;
}

static void extend(Parser *p, Operand target, Ref written, bool is_signed) {
    if (written != target.ref)
        emit_form(p, is_signed ? "cvt.s64.s32" : "cvt.u64.u32", target.ref, written, NO_REF);
}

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

static Space take_space(Word *modifiers) {
    if (word_drop(modifiers, ".global") || word_drop(modifiers, ".const"))
        return SPACE_GLOBAL;
    if (word_drop(modifiers, ".shared"))
        return SPACE_SHARED;
    if (word_drop(modifiers, ".local"))
        return SPACE_LOCAL;
    return word_drop(modifiers, ".param") ? SPACE_PARAM : SPACE_GENERIC;
}

static bool decode_cvta(Parser *p, Word modifiers) {
    bool is_to_space = word_drop(&modifiers, ".to");
    Space space = take_space(&modifiers);
    if (space == SPACE_GENERIC || !word_is(modifiers, ".u64"))
        return false;
    Ref result = parse_output(p, true);
    Ref address = parse_next_input(p, true);
    emit_form(p, is_to_space ? "sub.u64" : "add.u64", result, address,
              constant_row(p, space_window(space), true));
    return true;
}

/* access = [".volatile"] [space] [cache hint] [".nc"] [".v2" | ".v4"] type */
static bool describe_access(Word modifiers, Instruction *access) {
    static const char *const cache_hints[] = {".ca", ".cg", ".cs", ".lu", ".cv", ".wb", ".wt"};
    word_drop(&modifiers, ".volatile");
    access->variant = (uint8_t)take_space(&modifiers);
    for (int i = 0; i < COUNT(cache_hints); i++)
        word_drop(&modifiers, cache_hints[i]);
    access->is_read_only = word_drop(&modifiers, ".nc");
    access->element_count = word_drop(&modifiers, ".v4") ? 4 : word_drop(&modifiers, ".v2") ? 2 : 1;
    access->element_bytes = (uint8_t)type_bytes(modifiers);
    access->is_signed = word_drop(&modifiers, ".s");
    return access->element_bytes > 0 && access->element_bytes * access->element_count <= 16;
}

/* Reads what stands before item `index` of `count`, which are in braces if there are several. */
static void before_item(Parser *p, int index, int count) {
    if (count > 1)
        lexer_expect(&p->lexer, index == 0 ? "{" : index == count ? "}" : ",");
}

static bool decode_load(Parser *p, Word modifiers) {
    Instruction load = p->blank;
    if (!describe_access(modifiers, &load))
        return false;
    Operand targets[MAX_OUTPUTS];
    int count = load.element_count;
    uint32_t all_bytes = (1U << load.element_bytes * count) - 1;
    load.unused_bytes = p->unused_bytes & all_bytes;
    if (load.unused_bytes == all_bytes)
        return false;
    for (int i = 0; i < count; i++) {
        before_item(p, i, count);
        targets[i] = parse_register(p);
        load.outputs[i] = narrow_stand_in(p, targets[i], load.element_bytes == 8);
    }
    before_item(p, count, count);
    comma(p);
    parse_address(p, &load);
    append(p, &load, DO_LOAD);
    for (int i = 0; i < count; i++)
        extend(p, targets[i], load.outputs[i], load.is_signed);
    return true;
}

static void parse_inputs(Parser *p, Ref *inputs, int count, bool is_wide) {
    comma(p);
    for (int i = 0; i < count; i++) {
        before_item(p, i, count);
        inputs[i] = parse_input(p, is_wide, true);
    }
    before_item(p, count, count);
}

static bool decode_store(Parser *p, Word modifiers) {
    Instruction store = p->blank;
    if (!describe_access(modifiers, &store) || store.is_read_only)
        return false;
    parse_address(p, &store);
    parse_inputs(p, store.inputs + 1, store.element_count, store.element_bytes == 8);
    append(p, &store, DO_STORE);
    return true;
}

/* Only integer atomics are known, since the order of float ones would show in the result. */
static bool decode_atomic_access(Parser *p, Word modifiers, bool has_result) {
    static const char *const operations[] = {".add.", ".and.", ".or.", ".xor.", ".min.", ".max."};
    Instruction atomic = p->blank;
    atomic.variant = (uint8_t)take_space(&modifiers);
    const Form *form = NULL;
    for (int i = 0; i < COUNT(operations); i++) {
        Word type = modifiers;
        if (word_drop(&type, operations[i]) && *type.start != 'f')
            form = find_joined(operations[i] + 1, type);
    }
    if (!form || form->result_bytes < 4)
        return false;
    bool is_wide = form->result_bytes == 8;
    atomic.compute = form->compute;
    atomic.element_bytes = form->result_bytes;
    atomic.element_count = 1;
    if (has_result) {
        atomic.outputs[0] = parse_output(p, is_wide);
        comma(p);
    }
    parse_address(p, &atomic);
    atomic.inputs[1] = parse_next_input(p, is_wide);
    append(p, &atomic, DO_ATOMIC);
    return true;
}

static bool decode_atomic(Parser *p, Word modifiers) {
    return decode_atomic_access(p, modifiers, true);
}

static bool decode_reduction(Parser *p, Word modifiers) {
    return decode_atomic_access(p, modifiers, false);
}

static Ref differs_from(Parser *p, Ref value, uint32_t constant) {
    Ref differs = new_register(p, false).ref;
    emit_form(p, "setp.ne.u32", differs, value, constant_row(p, constant, false));
    return differs;
}

/* cp.async [target], [source], bytes, bytes to read. It becomes a load, if there is anything to
 * read, and a store that lands late. Reading only a part is not known, and traps. */
static bool decode_copy(Parser *p, Word modifiers) {
    if (p->module->target < 80 || p->blank.guard != NO_REF)
        return false;
    if (word_is(modifiers, ".async.wait_all"))
        return emit(p, DO_FINISH_COPIES);
    bool bypasses_l1 = word_is(modifiers, ".async.cg.shared.global");
    if (!bypasses_l1 && !word_is(modifiers, ".async.ca.shared.global"))
        return false;
    Instruction load = p->blank, store = p->blank;
    parse_address(p, &store);
    comma(p);
    parse_address(p, &load);
    comma(p);
    int64_t bytes = lexer_take_number(&p->lexer);
    if (bytes != 16 && (bypasses_l1 || (bytes != 4 && bytes != 8)))
        return false;
    Ref wanted = parse_next_input(p, false), is_partial = differs_from(p, wanted, (uint32_t)bytes);
    load.guard = differs_from(p, wanted, 0);
    emit_form(p, "and.pred", is_partial, is_partial, load.guard);
    emit(p, DO_TRAP)->guard = is_partial;
    load.variant = SPACE_GLOBAL;
    store.variant = SPACE_SHARED;
    store.is_async = true;
    load.element_bytes = store.element_bytes = 4;
    load.element_count = store.element_count = (uint8_t)(bytes / 4);
    for (int i = 0; i < load.element_count; i++) {
        load.outputs[i] = store.inputs[1 + i] = new_register(p, false).ref;
        emit_form(p, "mov.u32", load.outputs[i], constant_row(p, 0, false), NO_REF);
    }
    append(p, &load, DO_LOAD);
    append(p, &store, DO_STORE);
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
