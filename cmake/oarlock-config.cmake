# For find_package(oarlock). It is installed as oarlock/lib/cmake/oarlock/oarlock-config.cmake.
get_filename_component(oarlock_package "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(oarlock_include "${oarlock_package}/include")
set(oarlock_library "${oarlock_package}/lib/liboarlock.so")
set(oarlock_runtime "${oarlock_package}/lib")
# A checkout's build keeps them elsewhere.
include("${CMAKE_CURRENT_LIST_DIR}/checkout.cmake" OPTIONAL)

if(NOT TARGET oarlock::oarlock)
  add_library(oarlock::oarlock SHARED IMPORTED)
  # Exceptions and strings cross the boundary, so both sides must use the package's libstdc++.
  set_target_properties(oarlock::oarlock PROPERTIES
    IMPORTED_LOCATION "${oarlock_library}"
    INTERFACE_INCLUDE_DIRECTORIES "${oarlock_include}"
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_LINK_LIBRARIES "${oarlock_runtime}/liboarlock_stdc++.so")
endif()
