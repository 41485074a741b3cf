polc_suite(plan_verifier SOURCES verifier.c USES polc_artifact polc_frontend polc_passes)
