# The test GPU: stand-ins for the CUDA driver, cuBLAS and NCCL. They are never installed.
if(NOT POLC_HAVE_CUDA)
  return()
endif()

include(CheckCCompilerFlag)
check_c_compiler_flag(-march=native POLC_HAVE_MARCH_NATIVE)
check_c_compiler_flag(-mprefer-vector-width=512 POLC_HAVE_VECTOR_WIDTH)

function(test_gpu_library target file_name version)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file_name} SUFFIX .so.${version}
                                             BUILD_RPATH_USE_ORIGIN ON)
  target_include_directories(${target} SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(${target} PRIVATE m)
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic
                      LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  # Rows of lanes are read as several types. Loops over lanes must vectorise, and the interpreter
  # is too slow under sanitizers to run whole models, so they watch only the driver.
  target_compile_options(${target} PRIVATE -fno-strict-aliasing -fopenmp-simd -fno-math-errno
                         -fno-trapping-math -fno-semantic-interposition
                         $<$<BOOL:${POLC_HAVE_MARCH_NATIVE}>:-march=native>
                         $<$<BOOL:${POLC_HAVE_VECTOR_WIDTH}>:-mprefer-vector-width=512>)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS ptx/*.c machine/*.c driver/*.c)
test_gpu_library(test_gpu cuda 1 ${sources})
target_link_libraries(test_gpu PRIVATE polc_base Threads::Threads)
set_source_files_properties(ptx/forms.c machine/access.c machine/exchange.c machine/traffic.c
                            machine/warp.c PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")

test_gpu_library(test_gpu_cublas cublas 13 libraries/cublas.c)
test_gpu_library(test_gpu_nccl nccl 2 libraries/nccl.c)
target_link_libraries(test_gpu_cublas PRIVATE test_gpu)
target_link_libraries(test_gpu_nccl PRIVATE test_gpu)

file(GLOB suites CONFIGURE_DEPENDS suites/*.c)
polc_suite(device SOURCES ${suites} USES test_gpu test_gpu_cublas test_gpu_nccl ${CUDA_nvrtc_LIBRARY})
