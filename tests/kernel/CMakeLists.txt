bridle_tests(kernel_tests USES sampler test_support)
