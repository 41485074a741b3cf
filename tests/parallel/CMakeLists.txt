if(POLC_HAVE_MPI)
  add_executable(guarded_ranks guarded_ranks.c)
  target_link_libraries(guarded_ranks PRIVATE polc_api MPI::MPI_C)
endif()
