file(GLOB sources CONFIGURE_DEPENDS *.c check/*.c tune/*.c)
add_executable(polc ${sources})
target_link_libraries(polc PRIVATE polc_driver polc_runtime)
set_target_properties(polc PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Deployment scripts know the command by this name too.
file(CREATE_LINK polc ${PROJECT_BINARY_DIR}/polc-check SYMBOLIC)
add_custom_target(polc-check DEPENDS polc)

if(POLC_HAVE_MPI)
  add_library(polc_mpi_bridge MODULE mpi/bridge.c)
  target_link_libraries(polc_mpi_bridge PRIVATE MPI::MPI_C)
  add_dependencies(polc polc_mpi_bridge)
  set(bridge ${CMAKE_CURRENT_BINARY_DIR}/libpolc_mpi_bridge.so)
  set_source_files_properties(job.c PROPERTIES COMPILE_DEFINITIONS POLC_MPI_BRIDGE="${bridge}"
                                               OBJECT_DEPENDS ${bridge})
endif()
