add_library(ork_static STATIC error.c $<TARGET_OBJECTS:ork_registers>)
