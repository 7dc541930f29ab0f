bridle_tests(host_tests USES test_support)
add_dependencies(host_tests bridle bridled bridle-controller)
target_link_libraries(host_tests PRIVATE proto)
add_dependencies(host_tests caller nvml_stand_in pam_login libbridle liblrm libpcs manual)
