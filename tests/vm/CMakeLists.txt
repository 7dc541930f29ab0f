bridle_tests(vm_tests USES test_support)
target_sources(vm_tests PRIVATE ../site/site_test.cpp)
