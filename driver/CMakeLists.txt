polc_library(polc_driver USES polc_artifact polc_codegen_c polc_frontend polc_passes)
if(POLC_HAVE_CUDA)
  target_link_libraries(polc_driver PUBLIC polc_codegen_cuda)
endif()
