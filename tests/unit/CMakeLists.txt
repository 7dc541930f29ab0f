find_package(rapidcheck REQUIRED)
bridle_tests(unit_tests USES base cli controller_settings proto policy schedule settings simulator rapidcheck)
set_source_files_properties(settings_test.cpp PROPERTIES COMPILE_DEFINITIONS BRIDLE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
