polc_suite(frontend SOURCES diagnostics.c files.c limits.c outcome.c USES polc_frontend)
