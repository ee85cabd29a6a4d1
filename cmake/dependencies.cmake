# Defines the target oarlock_deps, through which -ldnnl and the like find the private libraries.

if(OARLOCK_DEPS)
  set(OARLOCK_PREFIX ${OARLOCK_DEPS})
else()
  execute_process(
    COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/dependencies.py
    OUTPUT_VARIABLE OARLOCK_PREFIX OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()

file(GLOB OARLOCK_RUNTIME_LIBRARIES ${OARLOCK_PREFIX}/runtime/liboarlock_*.so)
list(FILTER OARLOCK_RUNTIME_LIBRARIES EXCLUDE REGEX "_gtest\\.so$")
if(NOT OARLOCK_RUNTIME_LIBRARIES)
  message(FATAL_ERROR "${OARLOCK_PREFIX} was not made by cmake/dependencies.py")
endif()

add_library(oarlock_deps INTERFACE)
target_include_directories(oarlock_deps SYSTEM INTERFACE
  ${OARLOCK_PREFIX}/include ${OARLOCK_PREFIX}/include/eigen3 ${PROJECT_BINARY_DIR}/generated)
target_link_directories(oarlock_deps INTERFACE ${OARLOCK_PREFIX}/runtime)
target_compile_definitions(oarlock_deps INTERFACE GLOG_USE_GLOG_EXPORT GLOG_USE_GFLAGS HWY_SHARED_DEFINE)

execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import pybind11; print(pybind11.get_cmake_dir())"
  OUTPUT_VARIABLE pybind11_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(pybind11 CONFIG REQUIRED)

function(oarlock_compile_proto proto source_variable)
  string(REGEX REPLACE "\\.proto$" ".pb" stem ${PROJECT_BINARY_DIR}/generated/${proto})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)
  add_custom_command(
    OUTPUT ${stem}.cc ${stem}.h
    COMMAND ${OARLOCK_PREFIX}/bin/protoc -I${PROJECT_SOURCE_DIR}
            --cpp_out=${PROJECT_BINARY_DIR}/generated ${PROJECT_SOURCE_DIR}/${proto}
    DEPENDS ${proto} VERBATIM)
  set(${source_variable} ${stem}.cc PARENT_SCOPE)
endfunction()
