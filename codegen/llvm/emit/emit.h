/* A small vocabulary over LLVM's builder. Arithmetic takes scalars and vectors alike. */
#ifndef POLC_CODEGEN_LLVM_EMIT_EMIT_H
#define POLC_CODEGEN_LLVM_EMIT_EMIT_H

#include "codegen/llvm/schedule/machine.h"

#include <llvm-c/Core.h>

enum { MAX_LANES = 64 };

typedef LLVMValueRef Value;

/* Writes one module. A model is spread over several, so that they can be compiled in parallel. */
typedef struct Emitter {
    Compiler *compiler;
    const CpuMachine *machine;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMTypeRef i1, i8, i32, i64, f32, f64, pointer, nothing;
    const struct Emitter *all; /* Itself among them. */
    int all_count;
    int64_t instructions; /* So far. */
} Emitter;

/* Sets up the LLVM objects; the caller has filled in the other fields. */
void emitter_open(Emitter *e);
void emitter_close(Emitter *e);

/* A hidden function that all modules share. Whoever asks for it first defines it. */
typedef struct {
    Value value;
    bool is_new;
    LLVMBasicBlockRef resume;
} Function;

/* A function that is defined elsewhere, or later. */
Value function_declare(Emitter *e, const char *name, LLVMTypeRef result, LLVMTypeRef *parameters,
                       int count);
/* If it is new, what is emitted goes into it until function_end, which returns `result` or void. */
Function function_begin(Emitter *e, const char *name, LLVMTypeRef result, LLVMTypeRef *parameters,
                        int count);
void function_end(Emitter *e, const Function *function, Value result);
Value call(Emitter *e, Value function, Value *arguments, int count);
/* An intrinsic that is overloaded on the type of its first argument. */
Value intrinsic(Emitter *e, const char *name, Value *arguments, int count);
Value intrinsic_of(Emitter *e, const char *name, LLVMTypeRef *overloads, int overload_count);

/* for (index = first; index < end; index += step). The step may be replaced before loop_end. */
typedef struct {
    Value index, end, step;
    LLVMBasicBlockRef body, exit; /* NULL if it runs exactly once. */
} Loop;

Loop loop_begin(Emitter *e, Value first, Value end, int64_t step);
/* For a loop that is known to run at least once. */
Loop repeat_begin(Emitter *e, Value first, Value end, int64_t step);
void loop_end(Emitter *e, const Loop *loop);

/* do { ... } while (condition). */
LLVMBasicBlockRef do_begin(Emitter *e);
void do_while(Emitter *e, LLVMBasicBlockRef body, Value condition);

typedef struct {
    LLVMBasicBlockRef next;
} Branch;

Branch if_begin(Emitter *e, Value condition);
/* The same, with the arm and whatever it spills kept off the usual path. */
Branch if_rarely(Emitter *e, Value condition);
void if_else(Emitter *e, Branch *branch);
void if_end(Emitter *e, const Branch *branch);

/* A variable, which LLVM then keeps in a register; or, with an array type, memory on the stack. */
Value variable_new(Emitter *e, LLVMTypeRef type);
Value variable_get(Emitter *e, Value variable);
void variable_set(Emitter *e, Value variable, Value value);

/* One lane means a scalar. */
LLVMTypeRef lanes_of(LLVMTypeRef element, int lanes);
int lane_count(Value value);
LLVMTypeRef element_type(Value value);
Value splat(Emitter *e, Value scalar, int lanes);
/* first, first + step, ... */
Value ramp(LLVMTypeRef element, int lanes, int64_t first, int64_t step);
Value shuffle(Emitter *e, Value a, Value b, const int *picks, int count);
Value any_lane(Emitter *e, Value flags);

/* The same integer or address, which LLVM computes here and folds into no later instruction. */
Value pinned(Emitter *e, Value value);

Value integer(Emitter *e, int64_t value);
/* Constants with the type of `model`. */
Value integer_like(Emitter *e, Value model, int64_t value);
Value real_like(Emitter *e, Value model, double value);
bool is_constant(Value value, int64_t *out_value);
/* Or NULL. */
Value constant_in_all_lanes(Value value);

/* On floats or on integers, which are signed and wrap around. */
Value add(Emitter *e, Value a, Value b);
Value subtract(Emitter *e, Value a, Value b);
Value multiply(Emitter *e, Value a, Value b);
/* False for NaN. */
Value less(Emitter *e, Value a, Value b);
Value equal(Emitter *e, Value a, Value b);
Value choose(Emitter *e, Value condition, Value if_true, Value if_false);
/* Both give `a` if either is NaN. */
Value at_most(Emitter *e, Value a, Value limit);
Value at_least(Emitter *e, Value a, Value limit);
/* a * b + c, rounded once where the CPU can. */
Value multiply_add(Emitter *e, Value a, Value b, Value c);
/* An integer in so many bits. Here and in comparisons, only bytes have no sign. */
Value resized(Emitter *e, Value x, int bits);
Value scaled(Emitter *e, Value index, int64_t stride);
/* The address `offset` elements on. */
Value advance(Emitter *e, LLVMTypeRef element, Value address, Value offset);

#endif
