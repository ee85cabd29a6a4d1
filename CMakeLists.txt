cmake_minimum_required(VERSION 3.24)
project(oarlock LANGUAGES CXX)

option(OARLOCK_DEVELOP "Build the C++ tests, and put the extension into the source tree" OFF)
option(OARLOCK_CCACHE "Compile through ccache where it is installed" ON)
set(OARLOCK_PACKAGE ${PROJECT_SOURCE_DIR}/python/oarlock CACHE PATH "Where OARLOCK_DEVELOP puts it")
set(OARLOCK_SANITIZE "" CACHE STRING "What to pass to -fsanitize")
set(OARLOCK_DEPS "$ENV{OARLOCK_DEPS}" CACHE PATH "A prefix made by cmake/dependencies.py")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# Only the kernels gain from more, and ask for it below.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")

find_program(CCACHE ccache)
if(CCACHE AND OARLOCK_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
include(cmake/dependencies.cmake)

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")
include_directories(${PROJECT_SOURCE_DIR})
set(kernel_optimization "$<$<CONFIG:Release>:-O2>;-ftree-vectorize")
if(OARLOCK_SANITIZE)
  add_compile_options(-fsanitize=${OARLOCK_SANITIZE} -fno-sanitize-recover=all -g1 -w -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${OARLOCK_SANITIZE})
  set(kernel_optimization "")
endif()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS platform/*.cc framework/*.cc operators/*.cc)
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/cpu/*.cc kernels/mkldnn/*.cc kernels/mpc/*.cc)
# The -fno flags change no result; they let loops with square roots and selects be vectorized.
# Integers wrap, as NumPy's do.
set_source_files_properties(${kernel_sources} PROPERTIES
  COMPILE_OPTIONS "${kernel_optimization};-fno-math-errno;-fno-trapping-math;-fwrapv")
set_source_files_properties(platform/parallel.cc PROPERTIES COMPILE_OPTIONS -fopenmp)

oarlock_compile_proto(framework/program.proto proto_source)
add_library(oarlock SHARED ${kernel_sources} ${core_sources} ${proto_source})
target_compile_options(oarlock PRIVATE -fno-semantic-interposition)
target_link_libraries(oarlock PRIVATE
  oarlock_deps dnnl openblas hwy glog gflags protobuf-lite crypto gomp dl)
target_link_options(oarlock PRIVATE LINKER:--no-undefined LINKER:-Bsymbolic-functions)

file(GLOB binding_sources CONFIGURE_DEPENDS pybind/*.cc)
pybind11_add_module(_core NO_EXTRAS ${binding_sources})
target_link_libraries(_core PRIVATE oarlock oarlock_deps)
add_dependencies(_core example_plugin)

# Like any plug-in, it does not link to oarlock.
add_library(example_plugin MODULE examples/plugin/device.cc examples/plugin/kernels.cc)
set_target_properties(example_plugin PROPERTIES
  CXX_VISIBILITY_PRESET hidden INSTALL_RPATH "$ORIGIN")
# Only for the private libstdc++, which the package carries.
target_link_libraries(example_plugin PRIVATE oarlock_deps)

if(OARLOCK_DEVELOP)
  set_target_properties(example_plugin PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${OARLOCK_PACKAGE}/lib)
  set_target_properties(_core PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${OARLOCK_PACKAGE})
  set(config_folder ${OARLOCK_PACKAGE}/lib/cmake/oarlock)
  configure_file(cmake/oarlock-config.cmake ${config_folder}/oarlock-config.cmake COPYONLY)
  file(CONFIGURE OUTPUT ${config_folder}/checkout.cmake @ONLY CONTENT [[
set(oarlock_include "@PROJECT_SOURCE_DIR@")
set(oarlock_library "@PROJECT_BINARY_DIR@/liboarlock.so")
set(oarlock_runtime "@OARLOCK_PREFIX@/runtime")
]])
  # So that lint finds its compile command.
  add_library(serving_example OBJECT EXCLUDE_FROM_ALL examples/serving/predict.cc)
  file(GLOB test_sources CONFIGURE_DEPENDS
    unittests/*.cc unittests/platform/*.cc unittests/framework/*.cc)
  add_executable(oarlock_tests EXCLUDE_FROM_ALL ${test_sources})
  # The tests compile in half the time without optimization.
  target_compile_options(oarlock_tests PRIVATE -O0)
  target_link_libraries(oarlock_tests PRIVATE oarlock oarlock_deps gtest)
endif()

include(cmake/gpu.cmake)

set_target_properties(oarlock PROPERTIES INSTALL_RPATH "$ORIGIN")
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS _core DESTINATION oarlock)
install(TARGETS oarlock example_plugin DESTINATION oarlock/lib)
install(FILES ${OARLOCK_RUNTIME_LIBRARIES} DESTINATION oarlock/lib)
install(DIRECTORY ${OARLOCK_PREFIX}/licenses DESTINATION oarlock/lib)
file(GLOB pybind11_licence ${pybind11_DIR}/../../../../pybind11-*.dist-info/licenses/LICENSE)
install(FILES ${pybind11_licence} DESTINATION oarlock/lib/licenses/pybind11)
install(FILES cmake/oarlock-config.cmake DESTINATION oarlock/lib/cmake/oarlock)
# What an op outside the tree may include: the headers that need no third-party library.
install(DIRECTORY platform framework operators DESTINATION oarlock/include
  FILES_MATCHING PATTERN "*.h" PATTERN passes EXCLUDE PATTERN vector_targets.h EXCLUDE)
install(DIRECTORY kernels/cpu kernels/functors DESTINATION oarlock/include/kernels
  FILES_MATCHING PATTERN "*.h" PATTERN for_each_target.h EXCLUDE)
