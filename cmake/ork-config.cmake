# find_package(ork) gives ork::ork, ork::sim and ork_add_blob(); and ork::compiler and ork::orkc, unless only the
# runtime is installed.
include(${CMAKE_CURRENT_LIST_DIR}/ork-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/AddBlob.cmake)
