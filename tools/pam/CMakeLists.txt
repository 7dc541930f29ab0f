# Debian 13 has a pkg-config file for it that fails without the headers of libaudit.
find_library(PAM_LIBRARY pam REQUIRED)

# Like the job library, it is loaded by programs that have no sanitizer.
set(map ${CMAKE_CURRENT_SOURCE_DIR}/pam_bridle.map)
add_library(pam_bridle MODULE pam_bridle.c)
set_target_properties(pam_bridle PROPERTIES PREFIX "" LINK_DEPENDS ${map} DEFINE_SYMBOL "")
target_include_directories(pam_bridle PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(pam_bridle PRIVATE job_client job_schema ${PAM_LIBRARY})
target_compile_options(pam_bridle PRIVATE -Wconversion -fno-sanitize=all)
target_link_options(pam_bridle PRIVATE -fno-sanitize=all LINKER:--version-script=${map},-z,defs,-Bsymbolic)
install(TARGETS pam_bridle DESTINATION ${CMAKE_INSTALL_LIBDIR}/security)
