bridle_library(client FOLDER client USES proto text)
bridle_library(stream FOLDER stream USES client)

bridle_library(dialects FOLDER compat/dialects USES client)
add_subdirectory(bridle)
add_subdirectory(compat)
add_subdirectory(step)
add_subdirectory(library)
add_subdirectory(packaging)
