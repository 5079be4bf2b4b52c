# find_package(ork) gives ork::ork, ork::sim and ork_add_blob(); and ork::compiler and ork::orkc, unless only the
# runtime is installed; and ork::text, unless that was built without PCRE2 and utf8proc.
include(${CMAKE_CURRENT_LIST_DIR}/ork-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/AddBlob.cmake)
