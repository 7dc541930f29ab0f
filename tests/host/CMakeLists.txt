bridle_tests(host_tests USES test_support)
add_dependencies(host_tests bridle bridled)
