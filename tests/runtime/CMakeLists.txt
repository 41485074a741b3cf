polc_suite(safetensors SOURCES safetensors.c USES polc_runtime)
polc_suite(process SOURCES process.c folder.c toy.c USES polc_runtime)

# ThreadSanitizer goes with no other sanitizer, so the plain build is the one that has it.
if(POLC_SANITIZE)
  polc_suite(threads SOURCES threads.c toy.c USES polc_runtime)
elseif(POLC_HAVE_CHECK)
  file(GLOB runtime_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/*.c
       ${PROJECT_SOURCE_DIR}/runtime/cpu/*.c ${PROJECT_SOURCE_DIR}/runtime/file/*.c)
  add_library(polc_runtime_tsan STATIC ${runtime_sources})
  target_compile_options(polc_runtime_tsan PUBLIC -fsanitize=thread -O1 -g1
                         PRIVATE $<$<C_COMPILER_ID:GNU>:-Wno-tsan>)
  target_link_options(polc_runtime_tsan PUBLIC -fsanitize=thread)
  set_target_properties(polc_runtime_tsan PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  add_executable(test_threads threads.c toy.c)
  target_link_libraries(test_threads PRIVATE polc_runtime_tsan polc_suite_main)
  # It cannot map its shadow memory where addresses are as random as newer kernels make them.
  execute_process(COMMAND setarch -R true RESULT_VARIABLE cannot_fix_addresses ERROR_QUIET)
  if(NOT cannot_fix_addresses)
    set(launcher setarch -R)
  endif()
  add_test(NAME threads_tsan COMMAND ${launcher} $<TARGET_FILE:test_threads>)
  set_tests_properties(threads_tsan PROPERTIES
    ENVIRONMENT "TSAN_OPTIONS=halt_on_error=1;CK_DEFAULT_TIMEOUT=300")
endif()

if(NOT POLC_HAVE_CHECK)
  return()
endif()
set(every_device "")
if(POLC_HAVE_CUDA)
  set(every_device --arch sm_80)
endif()
polc_add_model(learner_model models/learner.ir OPTIONS ${every_device})
polc_add_model(guarded_model models/learner.ir NAME guarded OPTIONS --guard ${every_device})
polc_add_model(collector_model models/collector.ir OPTIONS ${every_device})
polc_add_model(huge_model models/huge.ir OPTIONS --target cpu)
polc_add_model(recurrent_model ${PROJECT_SOURCE_DIR}/examples/models/ppo_lstm.ir NAME recurrent
  DEFINES OBS=4 ACTIONS=2 H=8 B=4 T=6 ENVS=1 OPTIONS --target cpu)

add_library(learner_case STATIC learner_case.c folder.c)
target_link_libraries(learner_case PUBLIC learner_model polc_suite_main)
polc_suite(calls SOURCES calls.c USES learner_case)
polc_suite(memory SOURCES memory.c USES learner_case)
polc_suite(state SOURCES state.c USES learner_case)
polc_suite(long_runs SOURCES long_runs.c USES huge_model recurrent_model)

# These two are opened by path, not linked.
add_dependencies(test_state guarded_model collector_model)
target_compile_definitions(test_state PRIVATE
  GUARDED_PATH="$<TARGET_PROPERTY:guarded_model,POLC_ARTIFACTS>"
  COLLECTOR_PATH="$<TARGET_PROPERTY:collector_model,POLC_ARTIFACTS>")
