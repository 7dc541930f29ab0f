find_program(BPF_CLANG NAMES clang clang-14 REQUIRED)
find_program(BPFTOOL bpftool PATHS /usr/sbin REQUIRED)

file(GLOB program_headers CONFIGURE_DEPENDS programs/*.h)
list(TRANSFORM libbpf_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE libbpf_includes)
foreach(name sampler users)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/programs/${name}.bpf.c)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.bpf.o)
  set(stripped ${CMAKE_CURRENT_BINARY_DIR}/bridle_${name}.bpf.o)
  set(skeleton ${PROJECT_BINARY_DIR}/generated/${name}.skel.h)
  list(APPEND skeletons ${skeleton})
  # -g makes the BTF that CO-RE needs; `gen object` then drops the DWARF.
  add_custom_command(
    OUTPUT ${skeleton}
    COMMAND ${BPF_CLANG} -target bpf -mcpu=v3 -O2 -g -Wall -Werror -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.
            -I${PROJECT_SOURCE_DIR} ${libbpf_includes} -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
            -c ${source} -o ${object}
    COMMAND ${BPFTOOL} gen object ${stripped} ${object}
    COMMAND ${BPFTOOL} gen skeleton ${stripped} name ${name}_bpf > ${skeleton}
    DEPENDS ${source} ${program_headers}
    COMMENT "Compiling ${name}.bpf.c"
    VERBATIM)
endforeach()

bridle_library(sampler ${skeletons} FOLDER . USES text PkgConfig::libbpf)
