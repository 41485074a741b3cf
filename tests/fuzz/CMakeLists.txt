# libFuzzer targets, one for each C file here; `run` builds and starts one. Other builds only
# compile them.
file(GLOB targets CONFIGURE_DEPENDS *.c)
set(uses_safetensors polc_runtime)
set(uses_source polc_frontend polc_passes)
foreach(file ${targets})
  get_filename_component(name ${file} NAME_WE)
  if(POLC_SANITIZE MATCHES "fuzzer-no-link")
    add_executable(fuzz_${name} ${file})
    target_link_libraries(fuzz_${name} PRIVATE ${uses_${name}} -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT ${file})
  endif()
endforeach()
