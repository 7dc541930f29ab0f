find_package(rapidcheck REQUIRED)
bridle_tests(unit_tests USES agent_scheduling agent_settings checkpoint_formats cli controller_api controller_simulate
                               rapidcheck test_support)
set_source_files_properties(settings_test.cpp PROPERTIES COMPILE_DEFINITIONS BRIDLE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
