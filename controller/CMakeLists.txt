add_subdirectory(schedule)
add_subdirectory(settings)
add_subdirectory(setup)
