polc_library(polc_base USES Threads::Threads m)
