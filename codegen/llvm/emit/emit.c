#include "codegen/llvm/emit/emit.h"

#include <string.h>

void emitter_open(Emitter *e) {
    e->context = LLVMContextCreate();
    e->module = LLVMModuleCreateWithNameInContext("polc", e->context);
    LLVMSetTarget(e->module, e->machine->isa->triple);
    e->builder = LLVMCreateBuilderInContext(e->context);
    e->i1 = LLVMInt1TypeInContext(e->context);
    e->i8 = LLVMInt8TypeInContext(e->context);
    e->i32 = LLVMInt32TypeInContext(e->context);
    e->i64 = LLVMInt64TypeInContext(e->context);
    e->f32 = LLVMFloatTypeInContext(e->context);
    e->f64 = LLVMDoubleTypeInContext(e->context);
    e->pointer = LLVMPointerTypeInContext(e->context, 0);
    e->nothing = LLVMVoidTypeInContext(e->context);
}

void emitter_close(Emitter *e) {
    LLVMDisposeBuilder(e->builder);
    LLVMDisposeModule(e->module);
    LLVMContextDispose(e->context);
}

/* ---- Functions ------------------------------------------------------------------------------- */

static void set_attributes(Emitter *e, Value function) {
    const InstructionSet *isa = e->machine->isa;
    const char *const settings[][2] = {{"target-cpu", isa->base_cpu},
                                       {"target-features", isa->llvm_features},
                                       {"tune-cpu", e->machine->tune_cpu},
                                       {"prefer-vector-width", "512"},
                                       {"min-legal-vector-width", "512"}};
    for (int i = 0; i < COUNT(settings); i++)
        LLVMAddTargetDependentFunctionAttr(function, settings[i][0], settings[i][1]);
    unsigned no_unwind = LLVMGetEnumAttributeKindForName("nounwind", strlen("nounwind"));
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(e->context, no_unwind, 0));
    LLVMSetVisibility(function, LLVMHiddenVisibility);
}

static Value current_function(const Emitter *e) {
    return LLVMGetBasicBlockParent(LLVMGetInsertBlock(e->builder));
}

static LLVMBasicBlockRef new_block(Emitter *e) {
    return LLVMAppendBasicBlockInContext(e->context, current_function(e), "");
}

Value function_declare(Emitter *e, const char *name, LLVMTypeRef result, LLVMTypeRef *parameters,
                       int count) {
    Value function = LLVMGetNamedFunction(e->module, name);
    if (function)
        return function;
    function = LLVMAddFunction(e->module, name,
                               LLVMFunctionType(result, parameters, (unsigned)count, false));
    set_attributes(e, function);
    return function;
}

Function function_begin(Emitter *e, const char *name, LLVMTypeRef result, LLVMTypeRef *parameters,
                        int count) {
    Function function = {.is_new = true};
    for (int i = 0; i < e->all_count; i++)
        function.is_new &= !LLVMGetNamedFunction(e->all[i].module, name);
    function.value = function_declare(e, name, result, parameters, count);
    if (function.is_new) {
        function.resume = LLVMGetInsertBlock(e->builder);
        LLVMPositionBuilderAtEnd(e->builder,
                                 LLVMAppendBasicBlockInContext(e->context, function.value, ""));
    }
    return function;
}

void function_end(Emitter *e, const Function *function, Value result) {
    if (result)
        LLVMBuildRet(e->builder, result);
    else
        LLVMBuildRetVoid(e->builder);
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function->value); block;
         block = LLVMGetNextBasicBlock(block))
        for (Value each = LLVMGetFirstInstruction(block); each; each = LLVMGetNextInstruction(each))
            e->instructions++;
    if (function->resume)
        LLVMPositionBuilderAtEnd(e->builder, function->resume);
    else
        LLVMClearInsertionPosition(e->builder);
}

Value call(Emitter *e, Value function, Value *arguments, int count) {
    LLVMTypeRef type = LLVMGlobalGetValueType(function);
    return LLVMBuildCall2(e->builder, type, function, arguments, (unsigned)count, "");
}

Value intrinsic_of(Emitter *e, const char *name, LLVMTypeRef *overloads, int overload_count) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    return LLVMGetIntrinsicDeclaration(e->module, id, overloads, (size_t)overload_count);
}

Value intrinsic(Emitter *e, const char *name, Value *arguments, int count) {
    LLVMTypeRef type = LLVMTypeOf(arguments[0]);
    return call(e, intrinsic_of(e, name, &type, 1), arguments, count);
}

/* ---- Control flow ---------------------------------------------------------------------------- */

static Loop open_loop(Emitter *e, Value first, Value end, int64_t step, bool may_be_empty) {
    Loop loop = {first, end, integer(e, step)};
    int64_t from, to;
    if (is_constant(first, &from) && is_constant(end, &to) && from < to) {
        if (to - from <= step)
            return loop;
        may_be_empty = false;
    }
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
    loop.body = new_block(e);
    loop.exit = new_block(e);
    if (may_be_empty)
        LLVMBuildCondBr(e->builder, less(e, first, end), loop.body, loop.exit);
    else
        LLVMBuildBr(e->builder, loop.body);
    LLVMPositionBuilderAtEnd(e->builder, loop.body);
    loop.index = LLVMBuildPhi(e->builder, e->i64, "");
    LLVMAddIncoming(loop.index, &first, &before, 1);
    return loop;
}

Loop loop_begin(Emitter *e, Value first, Value end, int64_t step) {
    return open_loop(e, first, end, step, true);
}

Loop repeat_begin(Emitter *e, Value first, Value end, int64_t step) {
    return open_loop(e, first, end, step, false);
}

void loop_end(Emitter *e, const Loop *loop) {
    if (!loop->body)
        return;
    Value next = LLVMBuildNSWAdd(e->builder, loop->index, loop->step, "");
    LLVMBasicBlockRef latch = LLVMGetInsertBlock(e->builder);
    LLVMAddIncoming(loop->index, &next, &latch, 1);
    LLVMBuildCondBr(e->builder, less(e, next, loop->end), loop->body, loop->exit);
    LLVMPositionBuilderAtEnd(e->builder, loop->exit);
}

LLVMBasicBlockRef do_begin(Emitter *e) {
    LLVMBasicBlockRef body = new_block(e);
    LLVMBuildBr(e->builder, body);
    LLVMPositionBuilderAtEnd(e->builder, body);
    return body;
}

void do_while(Emitter *e, LLVMBasicBlockRef body, Value condition) {
    LLVMBasicBlockRef exit = new_block(e);
    LLVMBuildCondBr(e->builder, condition, body, exit);
    LLVMPositionBuilderAtEnd(e->builder, exit);
}

Branch if_begin(Emitter *e, Value condition) {
    LLVMBasicBlockRef taken = new_block(e);
    Branch branch = {new_block(e)};
    LLVMBuildCondBr(e->builder, condition, taken, branch.next);
    LLVMPositionBuilderAtEnd(e->builder, taken);
    return branch;
}

Branch if_rarely(Emitter *e, Value condition) {
    LLVMBasicBlockRef test = LLVMGetInsertBlock(e->builder);
    Branch branch = if_begin(e, condition);
    const char *kind = "prof", *name = "branch_weights";
    Value weights[] = {LLVMMDStringInContext(e->context, name, (unsigned)strlen(name)),
                       LLVMConstInt(e->i32, 1, false), LLVMConstInt(e->i32, 1 << 20, false)};
    LLVMSetMetadata(LLVMGetBasicBlockTerminator(test),
                    LLVMGetMDKindIDInContext(e->context, kind, (unsigned)strlen(kind)),
                    LLVMMDNodeInContext(e->context, weights, COUNT(weights)));
    return branch;
}

void if_else(Emitter *e, Branch *branch) {
    LLVMBasicBlockRef otherwise = branch->next;
    branch->next = new_block(e);
    LLVMBuildBr(e->builder, branch->next);
    LLVMPositionBuilderAtEnd(e->builder, otherwise);
}

void if_end(Emitter *e, const Branch *branch) {
    LLVMBuildBr(e->builder, branch->next);
    LLVMPositionBuilderAtEnd(e->builder, branch->next);
}

Value variable_new(Emitter *e, LLVMTypeRef type) {
    LLVMBasicBlockRef here = LLVMGetInsertBlock(e->builder);
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(current_function(e));
    LLVMPositionBuilder(e->builder, entry, LLVMGetFirstInstruction(entry));
    Value variable = LLVMBuildAlloca(e->builder, type, "");
    LLVMPositionBuilderAtEnd(e->builder, here);
    return variable;
}

Value variable_get(Emitter *e, Value variable) {
    return LLVMBuildLoad2(e->builder, LLVMGetAllocatedType(variable), variable, "");
}

void variable_set(Emitter *e, Value variable, Value value) {
    LLVMBuildStore(e->builder, value, variable);
}

/* ---- Lanes and constants --------------------------------------------------------------------- */

LLVMTypeRef lanes_of(LLVMTypeRef element, int lanes) {
    return lanes == 1 ? element : LLVMVectorType(element, (unsigned)lanes);
}

int lane_count(Value value) {
    LLVMTypeRef type = LLVMTypeOf(value);
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? (int)LLVMGetVectorSize(type) : 1;
}

LLVMTypeRef element_type(Value value) {
    return lane_count(value) > 1 ? LLVMGetElementType(LLVMTypeOf(value)) : LLVMTypeOf(value);
}

Value splat(Emitter *e, Value scalar, int lanes) {
    if (lanes == 1)
        return scalar;
    Value vector = LLVMGetPoison(lanes_of(LLVMTypeOf(scalar), lanes));
    Value first = LLVMBuildInsertElement(e->builder, vector, scalar, integer(e, 0), "");
    return LLVMBuildShuffleVector(e->builder, first, vector, LLVMConstNull(lanes_of(e->i32, lanes)),
                                  "");
}

Value ramp(LLVMTypeRef element, int lanes, int64_t first, int64_t step) {
    Value items[MAX_LANES];
    for (int lane = 0; lane < lanes; lane++)
        items[lane] =
            LLVMConstInt(element, (uint64_t)first + (uint64_t)lane * (uint64_t)step, true);
    return lanes > 1 ? LLVMConstVector(items, (unsigned)lanes)
                     : LLVMConstInt(element, (uint64_t)first, true);
}

Value shuffle(Emitter *e, Value a, Value b, const int *picks, int count) {
    Value items[MAX_LANES];
    for (int lane = 0; lane < count; lane++)
        items[lane] = LLVMConstInt(e->i32, (uint64_t)picks[lane], false);
    return LLVMBuildShuffleVector(e->builder, a, b, LLVMConstVector(items, (unsigned)count), "");
}

Value any_lane(Emitter *e, Value flags) {
    return lane_count(flags) == 1 ? flags : intrinsic(e, "llvm.vector.reduce.or", &flags, 1);
}

Value pinned(Emitter *e, Value value) {
    LLVMTypeRef type = LLVMTypeOf(value);
    Value nothing = LLVMGetInlineAsm(LLVMFunctionType(type, &type, 1, false), "", 0, "=r,0", 4,
                                     true, false, LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(e->builder, LLVMGetInlineAsmFunctionType(nothing), nothing, &value, 1,
                          "");
}

Value integer(Emitter *e, int64_t value) {
    return LLVMConstInt(e->i64, (uint64_t)value, true);
}

Value integer_like(Emitter *e, Value model, int64_t value) {
    return splat(e, LLVMConstInt(element_type(model), (uint64_t)value, true), lane_count(model));
}

Value real_like(Emitter *e, Value model, double value) {
    return splat(e, LLVMConstReal(element_type(model), value), lane_count(model));
}

bool is_constant(Value value, int64_t *out_value) {
    if (!LLVMIsAConstantInt(value))
        return false;
    *out_value = LLVMConstIntGetSExtValue(value);
    return true;
}

Value constant_in_all_lanes(Value value) {
    if (!LLVMIsAConstant(value))
        return NULL;
    Value first = lane_count(value) > 1 ? LLVMGetAggregateElement(value, 0) : value;
    for (int lane = 1; lane < lane_count(value); lane++)
        if (LLVMGetAggregateElement(value, (unsigned)lane) != first)
            return NULL;
    return LLVMIsUndef(first) ? NULL : first;
}

/* ---- Arithmetic ------------------------------------------------------------------------------ */

static bool is_integral(Value value) {
    return LLVMGetTypeKind(element_type(value)) == LLVMIntegerTypeKind;
}

Value add(Emitter *e, Value a, Value b) {
    return LLVMBuildBinOp(e->builder, is_integral(a) ? LLVMAdd : LLVMFAdd, a, b, "");
}

Value subtract(Emitter *e, Value a, Value b) {
    return LLVMBuildBinOp(e->builder, is_integral(a) ? LLVMSub : LLVMFSub, a, b, "");
}

Value multiply(Emitter *e, Value a, Value b) {
    return LLVMBuildBinOp(e->builder, is_integral(a) ? LLVMMul : LLVMFMul, a, b, "");
}

static bool is_signed(Value value) {
    return LLVMGetIntTypeWidth(element_type(value)) > 8;
}

Value less(Emitter *e, Value a, Value b) {
    if (!is_integral(a))
        return LLVMBuildFCmp(e->builder, LLVMRealOLT, a, b, "");
    return LLVMBuildICmp(e->builder, is_signed(a) ? LLVMIntSLT : LLVMIntULT, a, b, "");
}

Value equal(Emitter *e, Value a, Value b) {
    return is_integral(a) ? LLVMBuildICmp(e->builder, LLVMIntEQ, a, b, "")
                          : LLVMBuildFCmp(e->builder, LLVMRealOEQ, a, b, "");
}

Value choose(Emitter *e, Value condition, Value if_true, Value if_false) {
    return LLVMBuildSelect(e->builder, condition, if_true, if_false, "");
}

Value at_most(Emitter *e, Value a, Value limit) {
    return choose(e, less(e, limit, a), limit, a);
}

Value at_least(Emitter *e, Value a, Value limit) {
    return choose(e, less(e, a, limit), limit, a);
}

Value multiply_add(Emitter *e, Value a, Value b, Value c) {
    return intrinsic(e, "llvm.fmuladd", (Value[]){a, b, c}, 3);
}

Value resized(Emitter *e, Value x, int bits) {
    LLVMTypeRef element = LLVMIntTypeInContext(e->context, (unsigned)bits);
    return LLVMBuildIntCast2(e->builder, x, lanes_of(element, lane_count(x)), is_signed(x), "");
}

Value scaled(Emitter *e, Value index, int64_t stride) {
    if (stride == 0)
        return integer_like(e, index, 0);
    return stride == 1 ? index : multiply(e, index, integer_like(e, index, stride));
}

Value advance(Emitter *e, LLVMTypeRef element, Value address, Value offset) {
    int64_t known;
    if (is_constant(offset, &known) && known == 0)
        return address;
    return LLVMBuildGEP2(e->builder, element, address, &offset, 1, "");
}
