add_executable(call_entry call.c)
target_link_libraries(call_entry PRIVATE ${CMAKE_DL_LIBS})
