# The GPU's plug-in, where the CUDA toolkit and cuDNN are found, and its simulator for the tests.
set(OARLOCK_CUDA AUTO CACHE STRING "Build the GPU's plug-in: AUTO, ON or OFF")
if(NOT OARLOCK_CUDA)
  return()
endif()

macro(oarlock_without_gpu reason)
  if(NOT OARLOCK_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "The GPU's plug-in cannot be built: ${reason}")
  endif()
  message(STATUS "Building without the GPU's plug-in: ${reason}")
  return()
endmacro()

include(CheckLanguage)
check_language(CUDA)
find_package(CUDAToolkit QUIET)
if(NOT CMAKE_CUDA_COMPILER OR NOT CUDAToolkit_FOUND)
  oarlock_without_gpu("no working nvcc was found")
endif()
if(CUDAToolkit_VERSION VERSION_LESS 13)
  oarlock_without_gpu("it needs CUDA 13, but nvcc is ${CUDAToolkit_VERSION}")
endif()

# PyTorch's wheels bring both libraries as Python packages.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import nvidia; print(*nvidia.__path__, sep=';', end='')"
  OUTPUT_VARIABLE python_packages ERROR_QUIET)
set(roots ${CUDNN_ROOT} $ENV{CUDNN_ROOT} ${CUDAToolkit_LIBRARY_ROOT} ${CUDAToolkit_TARGET_DIR})
foreach(folder ${python_packages})
  list(APPEND roots ${folder}/cudnn ${folder}/cu13)
endforeach()
find_path(OARLOCK_CUDNN_INCLUDE cudnn_graph.h HINTS ${roots} PATH_SUFFIXES include)
find_path(OARLOCK_CUBLAS_INCLUDE cublasLt.h HINTS ${roots} PATH_SUFFIXES include)
find_library(OARLOCK_CUDNN libcudnn.so.9 HINTS ${roots} PATH_SUFFIXES lib64 lib)
find_library(OARLOCK_CUBLAS libcublasLt.so.13 HINTS ${roots} PATH_SUFFIXES lib64 lib)
if(NOT (OARLOCK_CUDNN_INCLUDE AND OARLOCK_CUDNN))
  oarlock_without_gpu("cuDNN 9 was not found; CUDNN_ROOT may name its folder")
endif()
if(NOT (OARLOCK_CUBLAS_INCLUDE AND OARLOCK_CUBLAS))
  oarlock_without_gpu("cuBLASLt 13 was not found")
endif()

# The oldest architecture's code runs on every newer GPU, whose driver compiles it at the first use.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  execute_process(COMMAND nvidia-smi --list-gpus RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(status STREQUAL 0)
    set(CMAKE_CUDA_ARCHITECTURES native CACHE STRING "")
  else()
    set(CMAKE_CUDA_ARCHITECTURES 75 CACHE STRING "")
  endif()
endif()
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
enable_language(CUDA)
set(CMAKE_CUDA_FLAGS_RELEASE "-O1 -DNDEBUG")

file(GLOB_RECURSE gpu_sources CONFIGURE_DEPENDS kernels/gpu/*.cc kernels/gpu/*.cu)

# Like any plug-in, it links to nothing of oarlock's. It takes the system's libstdc++, as cuDNN does.
function(oarlock_add_gpu_library target place dlpack_type)
  add_library(${target} MODULE ${ARGN})
  set_target_properties(${target} PROPERTIES
    CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden CUDA_STANDARD 20
    INSTALL_RPATH_USE_LINK_PATH ON)
  target_include_directories(${target} SYSTEM PRIVATE
    ${CUDAToolkit_INCLUDE_DIRS} ${OARLOCK_CUBLAS_INCLUDE} ${OARLOCK_CUDNN_INCLUDE})
  target_compile_definitions(${target} PRIVATE
    OARLOCK_PLACE_NAME="${place}" OARLOCK_DLPACK_DEVICE_TYPE=${dlpack_type})
  target_link_libraries(${target} PRIVATE ${OARLOCK_CUDNN} ${OARLOCK_CUBLAS})
  target_link_options(${target} PRIVATE LINKER:--no-undefined LINKER:-Bsymbolic)
endfunction()

oarlock_add_gpu_library(oarlock_gpu gpu 2 ${gpu_sources})
# Most of nvcc's warnings are of host code that a kernel would call in vain.
target_compile_options(oarlock_gpu PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;--expt-relaxed-constexpr;--Werror=cross-execution-space-call,ext-lambda-captures-this>")
install(TARGETS oarlock_gpu DESTINATION oarlock/lib)
install(FILES kernels/gpu/op_kernel.cuh DESTINATION oarlock/include/kernels/gpu)
install(FILES kernels/gpu/runtime/failure.h DESTINATION oarlock/include/kernels/gpu/runtime)

if(OARLOCK_DEVELOP)
  set_target_properties(oarlock_gpu PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/oarlock/lib)
  add_subdirectory(unittests/gpu_simulator)
endif()
