/* Decodes the instructions that use memory. */
#include "tests/device/ptx/decode.h"

static Space take_space(Word *modifiers) {
    if (word_drop(modifiers, ".global") || word_drop(modifiers, ".const"))
        return SPACE_GLOBAL;
    if (word_drop(modifiers, ".shared"))
        return SPACE_SHARED;
    if (word_drop(modifiers, ".local"))
        return SPACE_LOCAL;
    return word_drop(modifiers, ".param") ? SPACE_PARAM : SPACE_GENERIC;
}

bool decode_cvta(Parser *p, Word modifiers) {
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

bool decode_load(Parser *p, Word modifiers) {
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

bool decode_store(Parser *p, Word modifiers) {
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

bool decode_atomic(Parser *p, Word modifiers) {
    return decode_atomic_access(p, modifiers, true);
}

bool decode_reduction(Parser *p, Word modifiers) {
    return decode_atomic_access(p, modifiers, false);
}

static Ref differs_from(Parser *p, Ref value, uint32_t constant) {
    Ref differs = new_register(p, false).ref;
    emit_form(p, "setp.ne.u32", differs, value, constant_row(p, constant, false));
    return differs;
}

/* cp.async [target], [source], bytes, bytes to read. It becomes a load, if there is anything to
 * read, and a store that lands late. Reading only a part is not known, and traps. */
bool decode_copy(Parser *p, Word modifiers) {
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
