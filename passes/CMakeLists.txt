polc_library(polc_passes USES polc_ir)
file(GLOB plan_sources CONFIGURE_DEPENDS plan/*.c)
target_sources(polc_passes PRIVATE ${plan_sources})
