# polc_library(NAME [USES lib...]): a static library of the C files in the current folder and below.
function(polc_library name)
  cmake_parse_arguments(arg "" "" USES ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${arg_USES})
endfunction()

# polc_suite(NAME SOURCES file... [USES lib...]): a Check suite, run by CTest with the test GPU
# on its library path. One of the sources defines test_suite(); see tests/support/suite.h.
function(polc_suite name)
  if(NOT POLC_HAVE_CHECK)
    return()
  endif()
  cmake_parse_arguments(arg "" "" "SOURCES;USES" ${ARGN})
  add_executable(test_${name} ${arg_SOURCES})
  target_link_libraries(test_${name} PRIVATE polc_suite_main ${arg_USES})
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/device;CK_DEFAULT_TIMEOUT=300")
endfunction()
