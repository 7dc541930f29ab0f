bridle_tests(cluster_tests USES proto test_support)
configure_file(ranks.c.in ${PROJECT_BINARY_DIR}/tests/data/ranks.c COPYONLY)
add_dependencies(cluster_tests bridle bridled bridle-controller bridle-compat)
configure_file(${PROJECT_SOURCE_DIR}/tools/cluster ${PROJECT_BINARY_DIR}/tests/bin/cluster COPYONLY)
