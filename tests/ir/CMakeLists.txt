polc_suite(ir SOURCES test_ir.c USES polc_ir)
