file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/(no_)?(compile|mpi)\\.c$")
add_library(polc_commands OBJECT ${sources})
target_link_libraries(polc_commands PUBLIC polc_describe polc_frontend polc_passes polc_runtime)

add_executable(polc compile.c)
target_link_libraries(polc PRIVATE polc_commands polc_driver)
if(POLC_HAVE_MPI)
  target_sources(polc PRIVATE mpi.c)
  target_link_libraries(polc PRIVATE MPI::MPI_C)
else()
  target_sources(polc PRIVATE no_mpi.c)
endif()

# Every command but compiling, for machines that have none of LLVM, NVRTC and MPI.
add_executable(polc-check no_compile.c no_mpi.c)
target_link_libraries(polc-check PRIVATE polc_commands)

set_target_properties(polc polc-check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
