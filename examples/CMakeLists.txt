file(GLOB shared_sources CONFIGURE_DEPENDS common/*.c envs/*.c)
list(FILTER shared_sources EXCLUDE REGEX "/ranks_[a-z]+\\.c$")
add_library(polc_examples STATIC ${shared_sources})
target_include_directories(polc_examples PUBLIC ${PROJECT_SOURCE_DIR}/runtime)
target_link_libraries(polc_examples PUBLIC m ${CMAKE_DL_LIBS})

# These load a model by path; train.py compiles one and runs them.
add_executable(off_policy off_policy.c)
target_link_libraries(off_policy PRIVATE polc_examples)

add_executable(on_policy on_policy.c common/ranks_alone.c)
target_link_libraries(on_policy PRIVATE polc_examples)

if(POLC_HAVE_MPI)
  add_executable(on_policy_mpi on_policy.c common/ranks_mpi.c)
  target_link_libraries(on_policy_mpi PRIVATE polc_examples MPI::MPI_C)
endif()

# This one links its model, which is compiled for every back end that polc has.
set(sac_model ${CMAKE_CURRENT_SOURCE_DIR}/models/sac.ir)
add_custom_command(
  OUTPUT sac.so sac.h
  COMMAND polc ${sac_model} -o sac.so -D OBS=3 -D ACT=1 -D H=64 -D B=128 -D LR=1e-3
  DEPENDS polc ${sac_model}
  VERBATIM)
add_executable(sac_pendulum sac_pendulum.c sac.h)
target_include_directories(sac_pendulum PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_directories(sac_pendulum PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(sac_pendulum PRIVATE polc_examples -l:sac.so)
