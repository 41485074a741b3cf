polc_library(polc_frontend USES polc_ir m)

# The library is built into polc.
file(GLOB library_files CONFIGURE_DEPENDS std/*.ir)
set(rows "")
foreach(path ${library_files})
  get_filename_component(id ${path} NAME_WE)
  string(APPEND rows "LIBRARY_FILE(${id}, \"${path}\")\n")
endforeach()
file(CONFIGURE OUTPUT library.def CONTENT "${rows}")
set_source_files_properties(syntax/source.c PROPERTIES OBJECT_DEPENDS "${library_files}")
target_include_directories(polc_frontend PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
