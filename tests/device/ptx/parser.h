/* What the parts of the PTX parser share. Calls are inlined as they are read. */
#ifndef POLC_TESTS_DEVICE_PTX_PARSER_H
#define POLC_TESTS_DEVICE_PTX_PARSER_H

#include "tests/device/ptx/lexer.h"
#include "tests/device/ptx/program.h"

/* A variable, a register, or registers that are declared together as in `%r<9>`. */
typedef struct {
    Word name;
    bool is_register;
    Space space;
    uint64_t address; /* In its space; or its first virtual register. */
    int count;        /* Of numbered registers. */
    int bytes, alignment;
} Symbol;

typedef struct {
    Word name;
    int instruction;
} Label;

typedef VEC(Word) Words;

typedef struct {
    Word name;
    Words parameters; /* Results come first. */
    Lexer body;
} Function;

/* The body being read: a kernel's, or one copy of a function's. */
typedef struct {
    VEC(Label) labels;
    VEC(Label) branches; /* One with an empty name is a return. */
    int depth;           /* Of calls. */
} Body;

typedef struct {
    uint64_t value;
    bool is_wide;
    Ref ref;
} Constant;

typedef struct {
    VEC(bool) is_wide; /* For each virtual register. */
    VEC(Constant) constants;
} Rows;

typedef struct {
    Compiler *compiler;
    Lexer lexer;
    PtxModule *module;
    uint64_t globals_address;
    VEC(Symbol) symbols; /* Innermost last. */
    VEC(Function) functions;
    PtxKernel *kernel;
    Rows rows;
    Body *body;
    uint32_t unused_bytes; /* Of the next instruction, from a pragma. */
    Instruction blank;     /* The guard and the line of the statement being read. */
} Parser;

/* An operand: a row, and whether its cells have 8 bytes. */
typedef struct {
    Ref ref;
    bool is_wide;
} Operand;

/* parser.c */
/* The size of a type such as `.f32`, or 0 if `type` is none. */
int type_bytes(Word type);
void parse_call(Parser *p);

/* instructions.c */
void parse_instruction(Parser *p);

/* operands.c */
Symbol *find_symbol(Parser *p, Word name, int *out_number);
Operand new_register(Parser *p, bool is_wide);
Ref constant_row(Parser *p, uint64_t value, bool is_wide);
/* Appends an instruction under the statement's guard. The pointer is good until the next. */
Instruction *emit(Parser *p, Action action);
void emit_form(Parser *p, const char *form, Ref result, Ref a, Ref b);
Operand parse_register(Parser *p);
Ref parse_output(Parser *p, bool is_wide);
/* With `may_narrow`, a 64-bit register can stand for its low half. */
Ref parse_input(Parser *p, bool is_wide, bool may_narrow);
void parse_address(Parser *p, Instruction *access);

/* registers.c: maps virtual registers to as few rows as their lifetimes allow. */
void allocate_registers(Compiler *c, PtxKernel *kernel, const Rows *rows);

#endif
