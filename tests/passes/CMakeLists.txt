add_executable(check_gradients check_gradients.c)
target_link_libraries(check_gradients PRIVATE polc_frontend polc_passes m)
add_test(NAME gradients COMMAND check_gradients ${CMAKE_CURRENT_SOURCE_DIR}/gradients.ir)
