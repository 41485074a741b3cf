#include "codegen/llvm/assemble.h"

#include "codegen/llvm/emit/object.h"

enum { BLOB_ALIGNMENT = 256 };

static void add_blob(LLVMModuleRef module, const Blob *blob) {
    LLVMValueRef bytes =
        LLVMConstStringInContext2(LLVMGetModuleContext(module), blob->bytes, blob->size, false);
    LLVMValueRef global = LLVMAddGlobal(module, LLVMTypeOf(bytes), blob->symbol);
    LLVMSetInitializer(global, bytes);
    LLVMSetGlobalConstant(global, true);
    LLVMSetVisibility(global, LLVMHiddenVisibility);
    LLVMSetAlignment(global, BLOB_ALIGNMENT);
}

CpuObject assemble(Compiler *c, const char *architecture, const Text *assembly,
                   const Blobs *blobs) {
    const char *triple = string_format(c, "%s-unknown-linux-gnu", architecture);
    LLVMTargetMachineRef machine =
        LLVMCreateTargetMachine(find_target(c, triple), triple, "", "", LLVMCodeGenLevelNone,
                                LLVMRelocPIC, LLVMCodeModelSmall);
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext("tables", context);
    LLVMSetTarget(module, triple);
    LLVMSetModuleInlineAsm2(module, assembly->data, assembly->size);
    FOR_EACH (blob, *blobs)
        add_blob(module, blob);
    char *message = NULL;
    LLVMMemoryBufferRef buffer = NULL;
    LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMObjectFile, &message, &buffer);
    LLVMDisposeMessage(message);
    LLVMContextDispose(context);
    LLVMDisposeTargetMachine(machine);
    size_t size = LLVMGetBufferSize(buffer);
    if (size == 0)
        fail_internal(c, "LLVM refused the artifact's tables");
    CpuObject object = {compiler_copy(c, LLVMGetBufferStart(buffer), size, 1), size};
    LLVMDisposeMemoryBuffer(buffer);
    return object;
}
