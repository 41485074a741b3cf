# What `cmake --install` and `cpack` deliver. Every installed file can move with its prefix.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The names that an installed polc gives, for use within this tree.
add_executable(polc::polc ALIAS polc)
add_library(polc::api ALIAS polc_api)

set_target_properties(polc_api PROPERTIES EXPORT_NAME api INTERFACE_INCLUDE_DIRECTORIES
                      $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime>)
install(TARGETS polc polc_api EXPORT polcTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES runtime/polc.h runtime/polc_mpi.h TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install_licences(TYPE DOC)

set(generated ${PROJECT_BINARY_DIR}/install)
configure_file(docs/polc.1.in ${generated}/polc.1 @ONLY)
install(FILES ${generated}/polc.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

set(pkgconfig_folder ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH prefix_from_pkgconfig /${pkgconfig_folder} /)
string(REGEX REPLACE "/$" "" prefix_from_pkgconfig ${prefix_from_pkgconfig})
configure_file(cmake/polc.pc.in ${generated}/polc.pc @ONLY)
install(FILES ${generated}/polc.pc DESTINATION ${pkgconfig_folder})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/polc)
write_basic_package_version_file(${generated}/polcConfigVersion.cmake
                                 COMPATIBILITY SameMajorVersion)
install(EXPORT polcTargets NAMESPACE polc:: DESTINATION ${package_folder})
install(FILES cmake/polcConfig.cmake cmake/AddModel.cmake ${generated}/polcConfigVersion.cmake
        DESTINATION ${package_folder})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The polc authors")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
