bridle_tests(vm_tests USES test_support)
