polc_library(polc_base USES m)
