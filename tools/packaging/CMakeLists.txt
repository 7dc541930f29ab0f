find_program(SCDOC scdoc REQUIRED)

# The programs find one another by these relative paths, so the tree works under any prefix.
install(TARGETS bridle DESTINATION bin)
install(TARGETS bridled DESTINATION sbin)
install(TARGETS bridle-helper bridle-checkpoint DESTINATION libexec/bridle)

foreach(page bridle.1 libbridle.3 bridled.toml.5 bridled.8)
  string(REGEX MATCH "[0-9]$" section ${page})
  add_custom_command(
    OUTPUT ${page}.gz
    COMMAND ${SCDOC} < ${CMAKE_CURRENT_SOURCE_DIR}/${page}.scd > ${page}
    COMMAND gzip -9nf ${page}
    DEPENDS ${page}.scd)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
  list(APPEND manual ${page}.gz)
endforeach()
add_custom_target(manual ALL DEPENDS ${manual})

install(FILES bridle.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME bridle)
install(FILES bridled.toml debian/copyright ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(SCRIPT install_by_prefix.cmake)

set(CPACK_GENERATOR DEB)
set(CPACK_SET_DESTDIR ON) # so that the script above sees the real prefix
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT "The Bridle project")
set(CPACK_PACKAGE_DESCRIPTION "Bridle runs jobs under limits on CPU, memory, time, tasks and I/O, measures all
their processes, and records why it acted. Jobs outlive a restart or upgrade of
its agent.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "default-dbus-system-bus | dbus-system-bus") # to reach systemd
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "criu, nftables")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY >=)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm triggers)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/debian/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
