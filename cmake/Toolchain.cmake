# Compilers, language level, warnings and sanitizers for everything in the tree.
include(CheckLanguage)
foreach(language C CXX)
  set(was_chosen ${CMAKE_${language}_COMPILER})
  check_language(${language})
  set(found ${CMAKE_${language}_COMPILER})
  if(NOT was_chosen) # The check forgets all but the first word of $CC.
    unset(CMAKE_${language}_COMPILER)
    unset(CMAKE_${language}_COMPILER CACHE)
  endif()
  if(NOT found)
    message(FATAL_ERROR "No ${language} compiler was found; on Debian, install build-essential")
  endif()
  enable_language(${language})
endforeach()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17) # For the one file that calls lld.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")

add_compile_definitions(_GNU_SOURCE POLC_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wformat=2 -Wno-format-nonliteral
                    -Werror=switch -Wno-missing-field-initializers -ffp-contract=off
                    $<$<COMPILE_LANGUAGE:C>:-Wno-override-init>)
include_directories(${PROJECT_SOURCE_DIR})
if(POLC_STRICT)
  add_compile_options(-Werror)
endif()
if(POLC_SANITIZE)
  add_compile_options(-fsanitize=${POLC_SANITIZE} -fno-sanitize-recover=all -g1
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${POLC_SANITIZE})
endif()
