polc_library(polc_ir USES polc_base Threads::Threads)
# The reference's inner loops vectorise only once the compiler has made a copy for unit strides.
set_source_files_properties(scalar.c reference/loops.c PROPERTIES
  COMPILE_OPTIONS "$<$<CONFIG:Release>:-O3>;-fno-trapping-math;-fno-math-errno")
