polc_library(polc_codegen_c USES polc_artifact)
set(helpers ${CMAKE_CURRENT_SOURCE_DIR}/helpers.h)
set_source_files_properties(helpers.c PROPERTIES COMPILE_DEFINITIONS POLC_C_HELPERS="${helpers}"
                                                 OBJECT_DEPENDS ${helpers})
