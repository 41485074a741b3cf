if(POLC_HAVE_CHECK)
  add_library(polc_suite_main STATIC support/suite.c)
  target_link_libraries(polc_suite_main PUBLIC PkgConfig::CHECK m)
  target_compile_definitions(polc_suite_main PUBLIC POLC_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                    POLC_BUILD_DIR="${PROJECT_BINARY_DIR}")
endif()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
