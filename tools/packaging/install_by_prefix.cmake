# What depends on the prefix, which `cmake --install --prefix` and CPack choose only after configuration.
set(source ${CMAKE_CURRENT_LIST_DIR})
get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)

set(units ${prefix}/lib/systemd/system)
file(INSTALL DESTINATION ${units} TYPE DIRECTORY FILES "")
configure_file(${source}/bridled.service.in $ENV{DESTDIR}${units}/bridled.service @ONLY NO_SOURCE_PERMISSIONS)
list(APPEND CMAKE_INSTALL_MANIFEST_FILES ${units}/bridled.service)

if(prefix STREQUAL /usr)
  file(INSTALL DESTINATION /usr/share/zsh/vendor-completions TYPE FILE FILES ${source}/_bridle)
  file(INSTALL DESTINATION /etc/bridle/bridled.d TYPE DIRECTORY FILES "")
  if(NOT EXISTS $ENV{DESTDIR}/etc/bridle/bridled.toml)
    file(INSTALL DESTINATION /etc/bridle TYPE FILE FILES ${source}/bridled.toml)
  endif()
else()
  file(INSTALL DESTINATION ${prefix}/share/zsh/site-functions TYPE FILE FILES ${source}/_bridle)
endif()
