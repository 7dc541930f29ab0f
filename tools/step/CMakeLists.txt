pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2)
pkg_check_modules(pmix REQUIRED IMPORTED_TARGET pmix>=4)

bridle_library(step FOLDER . USES stream PkgConfig::hwloc PkgConfig::pmix)

add_executable(bridle-step main.cpp)
target_link_libraries(bridle-step PRIVATE step)
target_precompile_headers(bridle-step REUSE_FROM bridle_headers)
bridle_start_quickly(bridle-step)
