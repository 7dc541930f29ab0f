bridle_tests(kernel_tests USES test_cgroup)
