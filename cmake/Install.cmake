# The static libraries, cmake --install and CPack.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Adds to the list RESULT the file of each of the project's static libraries that TARGET links, however indirectly.
function(ork_find_archives target result)
  set(parts ${${result}})
  get_target_property(links ${target} LINK_LIBRARIES)
  foreach(link IN LISTS links)
    if(NOT link MATCHES "^ork_")
      continue()
    endif()
    get_target_property(type ${link} TYPE)
    if(type STREQUAL STATIC_LIBRARY)
      list(APPEND parts $<TARGET_FILE:${link}>)
    endif()
    ork_find_archives(${link} parts)
  endforeach()
  list(REMOVE_DUPLICATES parts)
  set(${result} ${parts} PARENT_SCOPE)
endfunction()

# Makes lib/libNAME.a, which like the shared library shows only the symbols that match EXPORTS. All of WHOLE, any
# further objects, and what those need of any further archives, are linked into one object, and every other symbol is
# made local.
function(ork_seal name exports whole)
  set(object ${PROJECT_BINARY_DIR}/${name}.o)
  set(archive ${CMAKE_ARCHIVE_OUTPUT_DIRECTORY}/lib${name}.a)
  add_custom_command(OUTPUT ${archive}
    COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o ${object}
      -Wl,--whole-archive $<TARGET_FILE:${whole}> -Wl,--no-whole-archive -Wl,--start-group ${ARGN} -Wl,--end-group
    COMMAND ${CMAKE_OBJCOPY} --strip-debug --wildcard --keep-global-symbol=${exports} ${object}
    COMMAND ${CMAKE_COMMAND} -E rm -f ${archive}
    COMMAND ${CMAKE_AR} rcs ${archive} ${object}
    DEPENDS ${whole} ${ARGN}
    VERBATIM COMMAND_EXPAND_LISTS)
  add_custom_target(${name}_sealed ALL DEPENDS ${archive})
  install(FILES ${archive} TYPE LIB)
endfunction()

# Paths are relative to the file itself, so that an unpacked package works wherever it lies.
function(ork_install_pkg_config name description requires private_libraries)
  file(RELATIVE_PATH to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${PROJECT_SOURCE_DIR}/cmake/library.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

ork_seal(ork ork_* ork_static)
ork_seal(ork-sim ork_* ork_sim_static $<TARGET_OBJECTS:ork_registers> $<TARGET_OBJECTS:ork_handoff>)
ork_install_pkg_config(ork "Runs compiled models on Rockchip NPUs" "" "-ldrm -lm -pthread")
ork_install_pkg_config(ork-sim "Simulated Rockchip NPUs for libork" "ork = ${PROJECT_VERSION}" "-lm -pthread")

set_target_properties(ork_sim_shared PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS ork_shared ork_sim_shared EXPORT ork INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES runtime/include/ork/runtime.h runtime/include/ork/sim.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/ork)
if(TARGET ork_text_shared)
  ork_seal(ork-text ork_* ork_text_static)
  ork_install_pkg_config(ork-text "Tokenises, samples and generates with models that libork runs"
    "ork = ${PROJECT_VERSION}" "-lpcre2-8 -lutf8proc -lm")
  set_target_properties(ork_text_shared PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS ork_text_shared EXPORT ork INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(FILES runtime/include/ork/text.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/ork)
endif()
install(FILES LICENSE TYPE DOC RENAME copyright)
if(NOT ORK_RUNTIME_ONLY)
  ork_find_archives(ork_compiler_static compiler_archives)
  ork_seal(ork-compiler ork_compiler_* ork_compiler_static ${compiler_archives})
  ork_install_pkg_config(ork-compiler "Compiles tensor graphs for the Rockchip RK3588 and RK3576 NPUs" ""
    "-ljansson -lpcre2-8 -lprotobuf-c -lutf8proc -lyaml -lz -lm -pthread")
  install(TARGETS ork_compiler_shared EXPORT ork INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY compiler/include/ork TYPE INCLUDE)
  install(TARGETS ork_vnpu LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  install(TARGETS orkc EXPORT ork)
  install(TARGETS ork-generate ork-run ork-trace ork-selftest)
  install(FILES npu/rk3588/rk3588.yaml npu/rk3576/rk3576.yaml DESTINATION ${CMAKE_INSTALL_DATADIR}/ork/targets)
  install(DIRECTORY docs/man/ DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(DIRECTORY docs TYPE DOC PATTERN man EXCLUDE)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ork)
write_basic_package_version_file(ork-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT ork NAMESPACE ork:: FILE ork-targets.cmake DESTINATION ${package_folder})
install(FILES cmake/ork-config.cmake cmake/AddBlob.cmake ${PROJECT_BINARY_DIR}/ork-config-version.cmake
  DESTINATION ${package_folder})

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The orkc project")
set(CPACK_PACKAGE_VENDOR "The orkc project")
set(CPACK_PACKAGE_DESCRIPTION "Compiles tensor graphs ahead of time into register-command streams, and runs them.")
set(CPACK_STRIP_FILES ON)
set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
# Listed here because dpkg-shlibdeps cannot read a cross build.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.34), libdrm2")
if(TARGET ork_text_shared)
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libpcre2-8-0, libutf8proc2")
endif()
if(ORK_RUNTIME_ONLY)
  set(CPACK_PACKAGE_NAME ork-runtime)
  set(CPACK_DEBIAN_PACKAGE_CONFLICTS ork)
else()
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libjansson4, libprotobuf-c1, libyaml-0-2, zlib1g")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libopenblas0 | liblapack.so.3") # Loaded on demand, by compiler/blas.c.
endif()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
endif()
if(ORK_IS_TOP)
  include(CPack)
endif()
