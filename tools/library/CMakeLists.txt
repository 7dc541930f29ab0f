include(CMakePackageConfigHelpers)

foreach(header bridle.f90 bridle.h liblrm.h libpcs.h lrmerrno.h pcserrno.h)
  configure_file(include/${header} ${PROJECT_BINARY_DIR}/include/${header} COPYONLY)
  install(FILES include/${header} TYPE INCLUDE)
endforeach()
foreach(example descriptor.c lrmwarn.c steps.f90 train.py)
  configure_file(examples/${example} ${PROJECT_BINARY_DIR}/examples/${example} COPYONLY)
  install(FILES examples/${example} DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
endforeach()
foreach(file __init__.py py.typed)
  configure_file(python/bridle/${file} ${PROJECT_BINARY_DIR}/python/bridle/${file} COPYONLY)
  install(FILES python/bridle/${file} DESTINATION lib/python3/dist-packages/bridle COMPONENT python)
endforeach()

# What every form of the library is compiled with. The tests' own copy is one, and the sanitizers see that.
add_library(job_client INTERFACE)
target_sources(job_client INTERFACE arena.c exchange.c requests.c)
target_include_directories(job_client INTERFACE include)
target_include_directories(job_client SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(job_client INTERFACE _GNU_SOURCE)
target_link_libraries(job_client INTERFACE PkgConfig::protobuf_c)

# The shared libraries are loaded by programs that have no sanitizer, so they and their schema have none.
set(schema ${PROJECT_BINARY_DIR}/generated/bridle.pb-c.c)
set_source_files_properties(${schema} PROPERTIES GENERATED ON)
add_library(job_schema STATIC ${schema})
set_target_properties(job_schema PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(job_schema PRIVATE -fno-sanitize=all)
target_link_libraries(job_schema PRIVATE PkgConfig::protobuf_c)
add_dependencies(job_schema proto_schema)

# The files find the tree from where they lie. That of the build folder also lets programs run from there.
function(pkg_config_files name description)
  set(pc_prefix ../..)
  set(pc_includedir include)
  set(pc_rpath "-Wl,-rpath,\${libdir} ")
  configure_file(library.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/${name}.pc @ONLY)
  file(RELATIVE_PATH pc_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
  file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  set(pc_rpath "")
  configure_file(library.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# libNAME, of CALLS.c and CALLS.map. None needs another. A signal handler of theirs outlives a dlclose.
function(job_library name calls description)
  set(map ${CMAKE_CURRENT_SOURCE_DIR}/${calls}.map)
  add_library(lib${name} SHARED ${calls}.c)
  set_target_properties(lib${name} PROPERTIES
    OUTPUT_NAME ${name} EXPORT_NAME ${name} SOVERSION 1 LINK_DEPENDS ${map} DEFINE_SYMBOL "")
  target_include_directories(lib${name} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(lib${name} PRIVATE job_client job_schema)
  target_compile_options(lib${name} PRIVATE -Wconversion -fno-sanitize=all)
  target_link_options(lib${name} PRIVATE -fno-sanitize=all
    LINKER:--version-script=${map},--no-undefined-version,-z,defs,-z,nodelete,-Bsymbolic)
  install(TARGETS lib${name} EXPORT BridleTargets)
  pkg_config_files(${name} "${description}")
endfunction()

job_library(bridle bridle "Time left, usage and warnings for Bridle's jobs")
job_library(lrm lrm "LCRM's calls, answered by Bridle")
job_library(pcs lrm "DPCS's calls, answered by Bridle")

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Bridle)
write_basic_package_version_file(BridleConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT BridleTargets NAMESPACE Bridle:: DESTINATION ${package})
install(FILES BridleConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/BridleConfigVersion.cmake DESTINATION ${package})
