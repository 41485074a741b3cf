add_executable(polc-timer timer.c)
target_link_libraries(polc-timer PRIVATE ${CMAKE_DL_LIBS})

if(POLC_HAVE_MPI)
  add_executable(polc-timer-mpi timer.c)
  target_compile_definitions(polc-timer-mpi PRIVATE TIMER_MPI)
  target_link_libraries(polc-timer-mpi PRIVATE MPI::MPI_C ${CMAKE_DL_LIBS})
endif()

add_executable(polc-fma-peak fma_peak.c)
target_compile_options(polc-fma-peak PRIVATE -O2 -march=native -ffp-contract=fast)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/gpu/CMakeLists.txt)
  add_subdirectory(gpu)
endif()
