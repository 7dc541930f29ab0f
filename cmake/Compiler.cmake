# Some warnings depend on what the optimiser inlines, so only the builds that CI makes treat them as errors.
option(BRIDLE_WERROR "Treat compiler warnings as errors" OFF)
option(BRIDLE_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE -O2)
set(CMAKE_CXX_FLAGS_RELEASE -O2)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Designated initialisers leave out fields on purpose, hence the one warning that is off.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fstack-protector-strong
                    -ffunction-sections -fdata-sections)
# From version 13, g++ takes the copy of an empty std::optional for a read of what it lacks.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  add_compile_options(-Wno-maybe-uninitialized)
endif()
add_compile_definitions(_GLIBCXX_ASSERTIONS BRIDLE_VERSION="${PROJECT_VERSION}")
add_link_options(LINKER:-z,relro,-z,now,--gc-sections,--as-needed)
if(BRIDLE_WERROR)
  add_compile_options(-Werror)
endif()
if(BRIDLE_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1")
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
  # Or else each start relocates 28 MB of the sanitizers' tables, which would also count as a job's memory.
  string(APPEND CMAKE_EXE_LINKER_FLAGS " -no-pie")
endif()
