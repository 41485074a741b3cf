# For programs that include "polc.h".
add_library(polc_api INTERFACE)
target_include_directories(polc_api INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(polc_api INTERFACE ${CMAKE_DL_LIBS})

set(runtime_options -fvisibility=hidden -ffunction-sections -fdata-sections)
file(GLOB sources CONFIGURE_DEPENDS *.c cpu/*.c file/*.c)
file(GLOB headers CONFIGURE_DEPENDS *.h cpu/*.h file/*.h)
add_library(polc_runtime_objects OBJECT ${sources})
target_compile_options(polc_runtime_objects PRIVATE ${runtime_options})
if(POLC_HAVE_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS cuda/*.c)
  target_sources(polc_runtime_objects PRIVATE ${cuda_sources})
  target_include_directories(polc_runtime_objects SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()

# For the command line and the tests, which use parts of the runtime directly.
add_library(polc_runtime STATIC $<TARGET_OBJECTS:polc_runtime_objects>)
target_link_libraries(polc_runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS} m)

# What an artifact is linked from, for each architecture: one object in which only polc_* is global,
# and the symbol tables of libm and libc.
function(polc_runtime_image architecture compiler objcopy)
  cmake_parse_arguments(arg "" "" "INPUTS;DEPENDS" ${ARGN})
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${architecture})
  add_custom_command(OUTPUT ${stem}-runtime.o
    COMMAND ${compiler} -r -nostdlib -o ${stem}-runtime.o ${arg_INPUTS} -lgcc -lc_nonshared
    COMMAND ${objcopy} --wildcard --keep-global-symbol=polc_* ${stem}-runtime.o
    DEPENDS ${arg_DEPENDS} COMMAND_EXPAND_LISTS VERBATIM
    COMMENT "Linking the ${architecture} runtime")
  foreach(library libm libc)
    execute_process(COMMAND ${compiler} -print-file-name=${library}.so.6 OUTPUT_VARIABLE whole
                    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    execute_process(COMMAND ${objcopy} -j .dynamic -j .dyns* -j .gnu.version* ${whole} ${stem}.part
                    ERROR_QUIET COMMAND_ERROR_IS_FATAL ANY)
    file(COPY_FILE ${stem}.part ${stem}-${library}.so ONLY_IF_DIFFERENT)
  endforeach()
  set(POLC_RUNTIME_FILES ${POLC_RUNTIME_FILES} ${stem}-runtime.o ${stem}-libm.so ${stem}-libc.so
      PARENT_SCOPE)
endfunction()

separate_arguments(compiler_words UNIX_COMMAND "'${CMAKE_C_COMPILER}' ${CMAKE_C_COMPILER_ARG1}")
polc_runtime_image(${CMAKE_SYSTEM_PROCESSOR} "${compiler_words}" ${CMAKE_OBJCOPY}
  INPUTS $<TARGET_OBJECTS:polc_runtime_objects>
  DEPENDS polc_runtime_objects $<TARGET_OBJECTS:polc_runtime_objects>)

foreach(architecture x86_64 aarch64)
  if(architecture STREQUAL CMAKE_SYSTEM_PROCESSOR)
    continue()
  endif()
  find_program(POLC_CC_${architecture} ${architecture}-linux-gnu-gcc)
  find_program(POLC_OBJCOPY_${architecture} ${architecture}-linux-gnu-objcopy)
  if(POLC_CC_${architecture} AND POLC_OBJCOPY_${architecture})
    polc_runtime_image(${architecture} ${POLC_CC_${architecture}} ${POLC_OBJCOPY_${architecture}}
      INPUTS -std=c11 -O2 -fPIC -D_GNU_SOURCE -I${PROJECT_SOURCE_DIR} ${runtime_options} ${sources}
      DEPENDS ${sources} ${headers})
  else()
    message(STATUS "${architecture}-linux-gnu-gcc not found: polc will not cross-compile")
  endif()
endforeach()

add_custom_target(polc_runtime_images DEPENDS ${POLC_RUNTIME_FILES})
set(POLC_RUNTIME_FILES ${POLC_RUNTIME_FILES} PARENT_SCOPE)
