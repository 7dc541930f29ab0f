bridle_tests(host_tests USES test_support)
