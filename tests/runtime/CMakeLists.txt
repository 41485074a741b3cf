polc_suite(safetensors SOURCES safetensors.c USES polc_runtime)
polc_suite(process SOURCES process.c folder.c toy.c USES polc_runtime)

# ThreadSanitizer goes with no other sanitizer, so the plain build is the one that has it.
if(POLC_SANITIZE)
  polc_suite(threads SOURCES threads.c toy.c USES polc_runtime)
elseif(POLC_HAVE_CHECK)
  file(GLOB runtime_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/*.c
       ${PROJECT_SOURCE_DIR}/runtime/cpu/*.c ${PROJECT_SOURCE_DIR}/runtime/file/*.c)
  add_executable(test_threads threads.c toy.c ${runtime_sources})
  target_compile_options(test_threads PRIVATE -fsanitize=thread -O1 -g1)
  target_link_options(test_threads PRIVATE -fsanitize=thread)
  target_link_libraries(test_threads PRIVATE polc_suite_main)
  set_target_properties(test_threads PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  # It cannot map its shadow memory where addresses are as random as newer kernels make them.
  execute_process(COMMAND setarch -R true RESULT_VARIABLE cannot_fix_addresses ERROR_QUIET)
  if(NOT cannot_fix_addresses)
    set(launcher setarch -R)
  endif()
  add_test(NAME threads_tsan COMMAND ${launcher} $<TARGET_FILE:test_threads>)
  set_tests_properties(threads_tsan PROPERTIES
    ENVIRONMENT "TSAN_OPTIONS=halt_on_error=1;CK_DEFAULT_TIMEOUT=300")
endif()
