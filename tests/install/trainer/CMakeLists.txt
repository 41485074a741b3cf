# A user's project. test_install.py builds it against an installed polc.
cmake_minimum_required(VERSION 3.22)
project(trainer C)
find_package(polc 0.1 REQUIRED)

polc_add_model(model line.ir DEFINES LR=0.25 OPTIONS --target cpu)
add_executable(through_library trainer.c)
target_link_libraries(through_library PRIVATE model)

add_executable(direct trainer.c)
polc_add_model(direct line.ir OPTIONS --target cpu)
