# The GPU's plug-in as plain C++, on the host. A source's language is set for each folder, which is
# why this has one of its own.
file(GLOB simulator_sources CONFIGURE_DEPENDS *.cc)
set_source_files_properties(${gpu_sources} PROPERTIES LANGUAGE CXX)
oarlock_add_gpu_library(simulated_gpu simulated 12 ${gpu_sources} ${simulator_sources})
set_target_properties(simulated_gpu PROPERTIES
  EXCLUDE_FROM_ALL ON LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(simulated_gpu BEFORE PRIVATE .)
target_compile_options(simulated_gpu PRIVATE -fwrapv -Wno-unknown-pragmas)
target_link_libraries(simulated_gpu PRIVATE dl)
list(FILTER gpu_sources INCLUDE REGEX "\\.cu$")
set_source_files_properties(${gpu_sources} PROPERTIES
  COMPILE_OPTIONS "-include;${CMAKE_CURRENT_SOURCE_DIR}/language.h")
