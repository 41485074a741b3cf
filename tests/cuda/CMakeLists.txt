if(NOT POLC_HAVE_CUDA)
  return()
endif()

set(probe ${CMAKE_CURRENT_SOURCE_DIR}/models/probe.ir)
set(compile_probe polc ${probe} --target cuda --arch sm_80)
add_custom_command(
  OUTPUT guarded.so library.so
  COMMAND ${compile_probe} -o guarded.so --guard
  COMMAND ${compile_probe} -o library.so --schedule cublas
  DEPENDS polc ${probe}
  VERBATIM)
polc_suite(cuda SOURCES runtime.c guarded.so library.so USES test_gpu ${CMAKE_DL_LIBS})
