/* PTX names thousands of registers, which would not stay in the host's caches. Linear scan packs
 * them into rows. Lanes may diverge freely, since an instruction writes only its active lanes. */
#include "tests/device/ptx/parser.h"

#include "base/numbers.h"

#include <string.h>

enum { OPERAND_LIMIT = 1 + MAX_INPUTS + MAX_OUTPUTS };

typedef struct {
    int first, last;   /* Instructions between which it may hold a value; -1 if it never does. */
    int bit;           /* In the sets of live registers, plus one; 0 if it stays in one block. */
    int defined_block; /* The block that last defined it, plus one. */
    int next_starting, next_ending;
    Ref row;
} Lifetime;

typedef struct {
    int first, last;
    uint64_t *uses, *definitions, *live_in, *live_out;
} Block;

typedef struct {
    Compiler *compiler;
    Instruction *code;
    int length, register_count, words;
    Lifetime *lifetimes;
    VEC(Block) blocks;
    int *block_at;     /* For each instruction. */
    VEC(int) crossing; /* The registers that have a bit. */
} Allocator;

/* The instruction's registers, with what it reads before what it writes. */
static int list_registers(Instruction *instruction, Ref **out_refs, int *out_read_count) {
    int count = 0;
    if (instruction->guard != NO_REF)
        out_refs[count++] = &instruction->guard;
    for (int i = 0; i < MAX_INPUTS; i++)
        if (instruction->inputs[i] != NO_REF && !(instruction->inputs[i] & CONSTANT_BANK))
            out_refs[count++] = &instruction->inputs[i];
    *out_read_count = count;
    for (int i = 0; i < MAX_OUTPUTS; i++)
        if (instruction->outputs[i] != NO_REF)
            out_refs[count++] = &instruction->outputs[i];
    return count;
}

static void find_blocks(Allocator *a) {
    bool *starts_block = NEW_ARRAY(a->compiler, bool, a->length + 1);
    starts_block[0] = true;
    for (int i = 0; i < a->length; i++) {
        if (a->code[i].action == DO_BRANCH)
            starts_block[a->code[i].offset] = true;
        if (a->code[i].action == DO_BRANCH || a->code[i].action == DO_EXIT)
            starts_block[i + 1] = true;
    }
    a->block_at = NEW_ARRAY(a->compiler, int, a->length);
    for (int i = 0; i < a->length; i++) {
        if (starts_block[i])
            PUSH(a->compiler, a->blocks, (Block){.first = i});
        a->block_at[i] = a->blocks.count - 1;
        a->blocks.items[a->block_at[i]].last = i;
    }
}

static void stretch(Lifetime *lifetime, int instruction) {
    if (lifetime->first < 0 || instruction < lifetime->first)
        lifetime->first = instruction;
    if (instruction > lifetime->last)
        lifetime->last = instruction;
}

static void set_bit(uint64_t *set, int bit) {
    set[bit / 64] |= UINT64_C(1) << bit % 64;
}

/* The first scan finds the registers that cross blocks, and the second fills the blocks' sets. */
static void scan(Allocator *a, bool fills_sets) {
    for (int i = 0; i < a->register_count; i++)
        a->lifetimes[i].defined_block = 0;
    for (int i = 0; i < a->length; i++) {
        Ref *refs[OPERAND_LIMIT];
        int read_count, count = list_registers(&a->code[i], refs, &read_count);
        Block *block = &a->blocks.items[a->block_at[i]];
        for (int j = 0; j < count; j++) {
            Lifetime *lifetime = &a->lifetimes[*refs[j] / 2];
            stretch(lifetime, i);
            bool is_exposed = j < read_count && lifetime->defined_block != a->block_at[i] + 1;
            bool is_defined = j >= read_count && a->code[i].guard == NO_REF;
            if (is_defined)
                lifetime->defined_block = a->block_at[i] + 1;
            if (is_exposed && !lifetime->bit) {
                PUSH(a->compiler, a->crossing, (int)(*refs[j] / 2));
                lifetime->bit = a->crossing.count;
            }
            if (fills_sets && lifetime->bit && (is_exposed || is_defined))
                set_bit(is_exposed ? block->uses : block->definitions, lifetime->bit - 1);
        }
    }
}

static bool update_block(Allocator *a, Block *block) {
    const Instruction *last = &a->code[block->last];
    bool jumps = last->action == DO_BRANCH;
    bool continues = last->guard != NO_REF || (!jumps && last->action != DO_EXIT);
    const Block *target = jumps ? &a->blocks.items[a->block_at[last->offset]] : NULL;
    bool changed = false;
    for (int i = 0; i < a->words; i++) {
        uint64_t out = (target ? target->live_in[i] : 0) | (continues ? block[1].live_in[i] : 0);
        uint64_t in = block->uses[i] | (out & ~block->definitions[i]);
        changed |= in != block->live_in[i];
        block->live_out[i] = out;
        block->live_in[i] = in;
    }
    return changed;
}

static void stretch_all(Allocator *a, const uint64_t *set, int instruction) {
    for (int i = 0; i < a->words; i++)
        for (uint64_t rest = set[i]; rest; rest &= rest - 1)
            stretch(&a->lifetimes[a->crossing.items[64 * i + __builtin_ctzll(rest)]], instruction);
}

static void find_lifetimes(Allocator *a) {
    for (int i = 0; i < a->register_count; i++)
        a->lifetimes[i] = (Lifetime){-1, -1};
    scan(a, false);
    a->words = (int)ceil_div(a->crossing.count, 64);
    FOR_EACH (block, a->blocks) {
        block->uses = NEW_ARRAY(a->compiler, uint64_t, 4 * a->words);
        block->definitions = block->uses + a->words;
        block->live_in = block->definitions + a->words;
        block->live_out = block->live_in + a->words;
    }
    scan(a, true);
    for (bool changed = true; changed;) {
        changed = false;
        for (int i = a->blocks.count - 1; i >= 0; i--)
            changed |= update_block(a, &a->blocks.items[i]);
    }
    FOR_EACH (block, a->blocks) {
        stretch_all(a, block->live_in, block->first);
        stretch_all(a, block->live_out, block->last);
    }
}

/* Returns the bytes that the rows take. An instruction's result never shares a row with another
 * register that it reads. */
static int assign_rows(Allocator *a, const bool *is_wide) {
    int *starting = NEW_ARRAY(a->compiler, int, a->length);
    int *ending = NEW_ARRAY(a->compiler, int, a->length);
    for (int i = 1; i < a->register_count; i++) {
        Lifetime *lifetime = &a->lifetimes[i];
        if (lifetime->first < 0)
            continue;
        lifetime->next_starting = starting[lifetime->first];
        lifetime->next_ending = ending[lifetime->last];
        starting[lifetime->first] = ending[lifetime->last] = i;
    }
    VEC(Ref) free_rows[2] = {0};
    Ref used = 2 * ROW_BYTES; /* NO_REF's. */
    for (int at = 0; at < a->length; at++) {
        for (int i = starting[at]; i; i = a->lifetimes[i].next_starting) {
            int pool = is_wide[i];
            if (free_rows[pool].count == 0) {
                PUSH(a->compiler, free_rows[pool], used);
                used += ROW_BYTES << pool;
            }
            a->lifetimes[i].row = free_rows[pool].items[--free_rows[pool].count];
        }
        for (int i = ending[at]; i; i = a->lifetimes[i].next_ending)
            PUSH(a->compiler, free_rows[is_wide[i]], a->lifetimes[i].row);
    }
    return (int)used;
}

static char *fill_constants(Compiler *c, const Rows *rows) {
    char *start = NEW_ARRAY(c, char, (2 * rows->constants.count + 1) * ROW_BYTES);
    start += -(uintptr_t)start % ROW_BYTES;
    FOR_EACH (constant, rows->constants) {
        size_t cell = constant->is_wide ? 8 : 4;
        for (size_t lane = 0; lane < LANES; lane++)
            memcpy(start + constant->ref - CONSTANT_BANK + lane * cell, &constant->value, cell);
    }
    return start;
}

void allocate_registers(Compiler *c, PtxKernel *kernel, const Rows *rows) {
    Allocator a = {c, kernel->code.items, kernel->code.count, rows->is_wide.count};
    a.lifetimes = NEW_ARRAY(c, Lifetime, a.register_count);
    find_blocks(&a);
    find_lifetimes(&a);
    kernel->register_bytes = assign_rows(&a, rows->is_wide.items);
    kernel->constants = fill_constants(c, rows);
    FOR_EACH (instruction, kernel->code) {
        Ref *refs[OPERAND_LIMIT];
        int read_count, count = list_registers(instruction, refs, &read_count);
        for (int i = 0; i < count; i++)
            *refs[i] = a.lifetimes[*refs[i] / 2].row;
    }
}
