# polc_add_model(TARGET MODEL.ir [NAME name] [DEFINES NAME=VALUE...] [OPTIONS flag...])
#
# Compiles a model to NAME.so and NAME.h, and again whenever it, a file that it imports or polc
# changes. NAME is the model's stem by default. An existing TARGET gets the header and links the
# artifact; otherwise TARGET becomes a library for others to link. Either way, the artifact's path
# is added to TARGET's property POLC_ARTIFACTS.
cmake_policy(PUSH)
cmake_policy(VERSION 3.22)

function(polc_add_model target model)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" NAME "DEFINES;OPTIONS")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "polc_add_model: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  get_filename_component(model "${model}" ABSOLUTE)
  if(NOT arg_NAME)
    get_filename_component(arg_NAME "${model}" NAME_WLE)
  endif()
  list(TRANSFORM arg_DEFINES PREPEND -D)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.polc")
  set(stem "${folder}/${arg_NAME}")
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(OUTPUT "${stem}.so" "${stem}.h"
    COMMAND polc::polc "${model}" -o "${stem}.so" --depfile "${stem}.d" ${arg_DEFINES}
            ${arg_OPTIONS}
    DEPENDS "${model}" "$<TARGET_FILE:polc::polc>"
    DEPFILE "${stem}.d"
    COMMENT "Compiling the model ${arg_NAME}"
    VERBATIM)
  string(MAKE_C_IDENTIFIER "${arg_NAME}" identifier)
  set(compiled ${target}_${identifier}_polc)
  add_custom_target(${compiled} ALL DEPENDS "${stem}.so" "${stem}.h")

  if(NOT TARGET ${target})
    add_library(${target} INTERFACE)
  endif()
  add_dependencies(${target} ${compiled})
  # These are set as properties because target_link_libraries has two forms that cannot be mixed.
  # Linking by name, not by path, lets the program find the artifact after both have moved.
  get_target_property(type ${target} TYPE)
  set(scopes INTERFACE_)
  if(NOT type STREQUAL "INTERFACE_LIBRARY")
    list(APPEND scopes "")
  endif()
  foreach(scope IN LISTS scopes)
    set_property(TARGET ${target} APPEND PROPERTY ${scope}INCLUDE_DIRECTORIES "${folder}")
    set_property(TARGET ${target} APPEND PROPERTY ${scope}LINK_DIRECTORIES "${folder}")
    set_property(TARGET ${target} APPEND PROPERTY ${scope}LINK_DEPENDS "${stem}.so")
    set_property(TARGET ${target} APPEND PROPERTY ${scope}LINK_LIBRARIES
                 "-l:${arg_NAME}.so" polc::api)
  endforeach()
  set_property(TARGET ${target} APPEND PROPERTY POLC_ARTIFACTS "${stem}.so")
endfunction()

cmake_policy(POP)
