/* What the parts of the printer share. */
#ifndef POLC_CODEGEN_C_PRINTER_H
#define POLC_CODEGEN_C_PRINTER_H

#include "codegen/artifact/names.h"
#include "codegen/c/portable.h"

enum { LINE_WIDTH = 100 };

typedef struct {
    const char *name, *text;
    bool is_used;
} Helper;

typedef struct {
    Compiler *compiler;
    const Frozen *frozen;
    const EntryPlan *plan;
    VEC(Helper) helpers;

    NameScope names; /* All but the local variables'. */
    const char *function, *checked_function;
    const char **inputs, **outputs, **bounds, **states;
    const char **buffers; /* By id: the array or pointer that it goes by. */

    Text code; /* Of the function's body. */
    int depth;
    const Task *task;      /* That is being printed. */
    bool rows_are_bounded; /* Its loop over rows stops where every kernel does. */
    const Span *quoted;    /* By the latest comment. */
    int64_t row_length;    /* Of the longest row of any product. */
    bool can_fault;

    int64_t state_bytes;
    int64_t array_bytes;          /* On the stack. */
    int64_t variables;            /* Local ones that have been declared. */
    int64_t operations, products; /* What the size of the code follows. */
} Printer;

/* text.c */
void print_line(Printer *p, const char *format, ...) PRINTF(2, 3);
/* Prints the line with a brace after it, and indents until close_blocks. */
void open_block(Printer *p, const char *format, ...) PRINTF(2, 3);
void open_loop(Printer *p, const char *variable, const char *limit);
void close_blocks(Printer *p, int depth);
/* A name for a local variable, which hides no other. */
const char *local_name(Printer *p, const char *format, ...) PRINTF(2, 3);
const char *number_text(Compiler *c, int64_t number);
/* The size that the dimension has in this call. */
const char *size_text(const Printer *p, Dim dim);
const char *literal_text(Compiler *c, Dtype dtype, Scalar value);
const char *string_literal(Compiler *c, const char *text);
/* Without what would end a comment, or make a compiler warn about one. */
const char *comment_text(Compiler *c, const char *text);
/* "model.ir:12" */
const char *place_text(Compiler *c, const Span *span);

/* helpers.c */
void read_helpers(Printer *p);
/* Gives the name back, and sees that the file will define it. */
const char *use_helper(Printer *p, const char *name);

/* memory.c */
/* Names every buffer, and declares the arrays that hold those of the call. */
void declare_buffers(Printer *p);
void print_copies_to_outputs(Printer *p);
/* Returns the bytes that they take. */
int64_t print_states(const Printer *p, Text *out);

/* expression.c */
/* How tightly an expression holds together. */
typedef enum { LOOSE, COMPARISON, SUM, PRODUCT, UNARY, PRIMARY } Precedence;

typedef struct {
    const char *text;
    Precedence precedence;
} Expression;

Expression primary(const char *text);
Expression constant_expression(Compiler *c, Dtype dtype, Scalar value);
/* With a C cast. */
Expression convert(const Printer *p, Dtype to, Expression x);
/* The function of <math.h> that computes the op, or NULL. */
const char *libm_function(Op op);
/* An element-wise op, from operands whose last has the type `from`. */
Expression compute(Printer *p, Op op, Dtype from, Dtype to, const Expression *operands);

/* kernel.c */
void print_kernel(Printer *p, const Kernel *kernel);
/* The bool that decides a branch. */
const char *condition_text(Printer *p, const Control *control);

/* steps.c */
void print_stages(Printer *p, const Stages *stages);

/* header.c */
/* The head of a function with the entry's parameters; with no `result`, a call of it. */
const char *signature_text(const Printer *p, const char *result, const char *function);
const char *header_text(const Printer *p);
/* A comment that says what the file holds, and how much memory it needs. */
const char *summary_text(const Printer *p);

#endif
