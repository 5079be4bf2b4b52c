# The part that the runtime uses too.
add_library(ork_registers OBJECT registers.c)

add_library(ork_npu STATIC names.c)
target_link_libraries(ork_npu PUBLIC ork_registers m)
