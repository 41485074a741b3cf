polc_library(polc_ir USES polc_base Threads::Threads)
