bridle_tests(upgrade_tests USES test_support)
target_sources(upgrade_tests PRIVATE ../cluster/lab.cpp)
add_dependencies(upgrade_tests bridle bridled bridle-controller libbridle liblrm libpcs)
