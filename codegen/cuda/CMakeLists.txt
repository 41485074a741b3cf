polc_library(polc_codegen_cuda USES polc_ir polc_runtime m)
target_compile_definitions(polc_codegen_cuda PRIVATE
                           POLC_TOOLKIT_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
target_include_directories(polc_codegen_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

# The device code is built into polc, as an array of lines.
set(device_files
  ../../runtime/cuda/transfer.h emit/device/kernel.cuh emit/device/scalar.cuh emit/device/reduce.cuh
  emit/device/matmul.cuh emit/device/transfer.cuh)
set(lines "")
foreach(file ${device_files})
  file(READ ${file} text)
  string(APPEND lines "\n${text}")
endforeach()
string(REGEX REPLACE "([\\\"])" "\\\\\\1" lines "${lines}")
string(REPLACE "\n" "\",\n\"" lines "${lines}")
file(CONFIGURE OUTPUT prelude.c @ONLY
     CONTENT "const char *const device_prelude[] = {\"@lines@\", 0};\n")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${device_files})
target_sources(polc_codegen_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/prelude.c)
