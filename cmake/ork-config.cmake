# find_package(ork) gives ork::ork, ork::sim, ork::orkc (unless only the runtime is installed) and ork_add_blob().
include(${CMAKE_CURRENT_LIST_DIR}/ork-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/AddBlob.cmake)
