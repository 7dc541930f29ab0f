# Static, since only `top` needs them and every job would pay for loading them.
find_library(NCURSES_ARCHIVE libncursesw.a REQUIRED)
find_library(TINFO_ARCHIVE libtinfo.a REQUIRED)

bridle_library(cli FOLDER . foreground report steps verbs views USES stream dialects)
target_link_libraries(cli PRIVATE ${NCURSES_ARCHIVE} ${TINFO_ARCHIVE})

add_executable(bridle main.cpp)
target_link_libraries(bridle PRIVATE cli)
target_precompile_headers(bridle REUSE_FROM bridle_headers)
bridle_start_quickly(bridle)
