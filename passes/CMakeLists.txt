polc_library(polc_passes USES polc_ir)
