# The unit names the prefix, which `cmake --install --prefix` and CPack choose only after configuration.
get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
set(units ${prefix}/lib/systemd/system)
file(INSTALL DESTINATION ${units} TYPE DIRECTORY FILES "")
configure_file(${CMAKE_CURRENT_LIST_DIR}/bridle-controller.service.in
               $ENV{DESTDIR}${units}/bridle-controller.service @ONLY NO_SOURCE_PERMISSIONS)
list(APPEND CMAKE_INSTALL_MANIFEST_FILES ${units}/bridle-controller.service)
