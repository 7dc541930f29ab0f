find_program(BPF_CLANG NAMES clang clang-14 REQUIRED)
find_program(BPFTOOL bpftool PATHS /usr/sbin REQUIRED)

set(object ${CMAKE_CURRENT_BINARY_DIR}/sampler.bpf.o)
set(stripped ${CMAKE_CURRENT_BINARY_DIR}/bridle.bpf.o)
set(skeleton ${PROJECT_BINARY_DIR}/generated/sampler.skel.h)
file(GLOB program_sources CONFIGURE_DEPENDS programs/*)
list(TRANSFORM libbpf_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE libbpf_includes)
# -g makes the BTF that CO-RE needs; `gen object` then drops the DWARF.
add_custom_command(
  OUTPUT ${skeleton}
  COMMAND ${BPF_CLANG} -target bpf -mcpu=v3 -O2 -g -Wall -Werror -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.
          -I${PROJECT_SOURCE_DIR} ${libbpf_includes} -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
          -c ${CMAKE_CURRENT_SOURCE_DIR}/programs/sampler.bpf.c -o ${object}
  COMMAND ${BPFTOOL} gen object ${stripped} ${object}
  COMMAND ${BPFTOOL} gen skeleton ${stripped} name sampler_bpf > ${skeleton}
  DEPENDS ${program_sources}
  COMMENT "Compiling the BPF programs"
  VERBATIM)

bridle_library(sampler
  bpf_sampler.cpp
  device_filter.cpp
  job_tally.cpp
  loader.cpp
  oom_log.cpp
  pin_directory.cpp
  proc_files.cpp
  proc_history.cpp
  proc_sampler.cpp
  ${skeleton}
  USES base PkgConfig::libbpf)
