cmake_minimum_required(VERSION 3.22)
project(polc VERSION 0.2.0 LANGUAGES NONE
        DESCRIPTION "Ahead-of-time compiler for reinforcement-learning policy and loss graphs")

option(POLC_CUDA "Build the CUDA back end when a toolkit is found" ON)
option(POLC_MPI "Build `polc run --mpi` when MPI is found" ON)
option(POLC_PYTHON "Build the Python package when Python and NumPy are found" ON)
option(POLC_TESTS "Build the tests, the examples and the benchmarks" ON)
option(POLC_STRICT "Make warnings, and missing optional dependencies, errors" OFF)
set(POLC_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/StaticLlvm.cmake)
include(cmake/Helpers.cmake)
include(cmake/AddModel.cmake)

foreach(folder base ir frontend passes runtime codegen driver cli python)
  add_subdirectory(${folder})
endforeach()
include(cmake/Install.cmake)

if(POLC_TESTS)
  enable_testing()
  foreach(folder examples bench tests)
    add_subdirectory(${folder})
  endforeach()
endif()
