find_program(SCDOC scdoc REQUIRED)

# The programs find one another by these relative paths, so the tree works under any prefix.
install(TARGETS bridle DESTINATION bin)
install(TARGETS bridled DESTINATION sbin)
install(TARGETS bridle-helper bridle-checkpoint bridle-gateway bridle-step DESTINATION libexec/bridle)
install(TARGETS bridle-controller DESTINATION sbin COMPONENT controller)

foreach(page bridle.1 libbridle.3 bridled.toml.5 bridled.8 bridle-controller.8 bridle-compat.1)
  set(component Unspecified)
  if(page MATCHES "controller|compat")
    set(component ${CMAKE_MATCH_0})
  endif()
  string(REGEX MATCH "[0-9]$" section ${page})
  add_custom_command(
    OUTPUT ${page}.gz
    COMMAND ${SCDOC} < ${CMAKE_CURRENT_SOURCE_DIR}/${page}.scd > ${page}
    COMMAND gzip -9nf ${page}
    DEPENDS ${page}.scd)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section}
          COMPONENT ${component})
  list(APPEND manual ${page}.gz)
endforeach()
add_custom_target(manual ALL DEPENDS ${manual})

install(FILES bridle.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME bridle)
install(FILES bridled.toml debian/copyright ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES logind.conf DESTINATION lib/systemd/logind.conf.d RENAME 10-bridle.conf)
foreach(scopes bridle session)
  install(FILES outlast-bridled.conf DESTINATION lib/systemd/system/${scopes}-.scope.d)
endforeach()
install(SCRIPT install_by_prefix.cmake)
install(FILES debian/copyright DESTINATION ${CMAKE_INSTALL_DOCDIR}-controller COMPONENT controller)
install(FILES nats-server.conf DESTINATION lib/systemd/system/nats-server.service.d RENAME bridle.conf
        COMPONENT controller)
install(SCRIPT install_controller_unit.cmake COMPONENT controller)

install(FILES ../monitoring/alerts.yml ../monitoring/dashboard.json DESTINATION ${CMAKE_INSTALL_DATADIR}/bridle)

install(FILES debian/copyright DESTINATION ${CMAKE_INSTALL_DOCDIR}-compat COMPONENT compat)
install(FILES debian/copyright DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/python3-bridle COMPONENT python)

set(CPACK_GENERATOR DEB)
set(CPACK_SET_DESTDIR ON) # so that the script above sees the real prefix
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT "The Bridle project")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY >=)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

# Whatever names no component is in the agent's package.
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_NAME bridle)
set(CPACK_DEBIAN_UNSPECIFIED_DESCRIPTION
    "Bridle runs jobs under limits on CPU, memory, time, tasks and I/O, measures all
their processes, and records why it acted. Jobs outlive a restart or upgrade of
its agent.")
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_DEPENDS "default-dbus-system-bus | dbus-system-bus") # to reach systemd
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_RECOMMENDS "criu, iproute2, nftables")
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm triggers)
list(TRANSFORM CPACK_DEBIAN_UNSPECIFIED_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/debian/)

set(CPACK_DEBIAN_CONTROLLER_PACKAGE_NAME bridle-controller)
set(CPACK_DEBIAN_CONTROLLER_DESCRIPTION
    "The controller queues jobs and places them on a cluster of Bridle's agents,
which it reaches through a NATS broker. A single host does not need it.")
set(CPACK_DEBIAN_CONTROLLER_PACKAGE_DEPENDS passwd) # to make its user
set(CPACK_DEBIAN_CONTROLLER_PACKAGE_RECOMMENDS nats-server)
set(CPACK_DEBIAN_CONTROLLER_PACKAGE_CONTROL_EXTRA postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_CONTROLLER_PACKAGE_CONTROL_EXTRA
     PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/debian/controller/)

set(CPACK_DEBIAN_COMPAT_PACKAGE_NAME bridle-compat)
set(CPACK_DEBIAN_COMPAT_DESCRIPTION
    "sbatch, srun, squeue, qsub and the other commands of Slurm and PBS, for a cluster
of Bridle's, so that scripts and workflow tools run unchanged.")
set(CPACK_DEBIAN_COMPAT_PACKAGE_DEPENDS "bridle (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_COMPAT_PACKAGE_CONFLICTS "slurm-client, slurm-wlm-torque, torque-client, gridengine-client")

set(CPACK_DEBIAN_PYTHON_PACKAGE_NAME python3-bridle)
set(CPACK_DEBIAN_PYTHON_PACKAGE_SECTION python)
set(CPACK_DEBIAN_PYTHON_DESCRIPTION
    "The module lets a job of Bridle's ask how long it has left, be warned before it
is stopped, and ask for a checkpoint.")
set(CPACK_DEBIAN_PYTHON_PACKAGE_DEPENDS "bridle (>= ${PROJECT_VERSION}), python3 (>= 3.9)")
set(CPACK_DEBIAN_PYTHON_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/debian/python/prerm)
include(CPack)
