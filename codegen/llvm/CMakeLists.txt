polc_library(polc_codegen_llvm USES polc_ir polc_llvm Threads::Threads m)
