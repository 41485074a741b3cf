# polc_add_model works within this tree too. These also give the linter their generated headers.
add_executable(line_trainer trainer/trainer.c)
polc_add_model(line_trainer trainer/line.ir OPTIONS --target cpu)
add_test(NAME line_trainer COMMAND line_trainer)
set_tests_properties(line_trainer PROPERTIES PASS_REGULAR_EXPRESSION "^3.000\n")

add_executable(serve_policy ${PROJECT_SOURCE_DIR}/examples/python/serve_policy.c)
polc_add_model(serve_policy policy.ir OPTIONS --target cpu)

add_executable(keep_training ${PROJECT_SOURCE_DIR}/examples/python/keep_training.c)
polc_add_model(keep_training learner.ir OPTIONS --target cpu)
