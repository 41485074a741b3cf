# find_package(polc) gives the command polc::polc, the headers polc::api, and polc_add_model().
include("${CMAKE_CURRENT_LIST_DIR}/polcTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/AddModel.cmake")
