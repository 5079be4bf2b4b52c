# The part that the runtime uses too.
add_library(ork_registers OBJECT registers.c geometry.c task.c)

add_library(ork_npu STATIC names.c print.c register_file.c runs.c
  rules/common.c rules/convolution.c rules/dpu.c rules/sequence.c)
target_link_libraries(ork_npu PUBLIC ork_registers m)

# Targets and the cost model serve the compiler alone, so a runtime-only build needs no libyaml.
if(NOT ORK_RUNTIME_ONLY)
  pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS targets/rk3588.yaml)
  file(READ targets/rk3588.yaml text HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" text "${text}")
  configure_file(targets/built_in.c.in built_in_target.c @ONLY)
  target_sources(ork_npu PRIVATE target.c target_settings.c cost.c ${CMAKE_CURRENT_BINARY_DIR}/built_in_target.c)
  target_link_libraries(ork_npu PUBLIC PkgConfig::YAML)
endif()
