# The CUDA module, tallow_cuda, and its kernels compiled for the host. Nothing else depends on it.

include(${CMAKE_CURRENT_LIST_DIR}/cuda_toolkit.cmake)

set(cuda_folder ${PROJECT_SOURCE_DIR}/modules/cuda)
include(${cuda_folder}/kernels/sources.cmake)

function(tallow_add_cuda_objects target)
  add_library(${target} OBJECT ${ARGN})
  target_link_libraries(${target} PRIVATE tallow_internal)
  target_include_directories(${target} PUBLIC ${cuda_folder})
endfunction()

if(TALLOW_TESTS)
  tallow_add_cuda_objects(tallow_cuda_host_kernels EXCLUDE_FROM_ALL ${host_kernel_sources})
  target_compile_definitions(tallow_cuda_host_kernels PRIVATE ${host_kernel_definitions})
endif()

if(NOT TARGET tallow_cuda_runtime)
  return()
endif()

set(nvcc_sources ${device_kernel_sources})
list(FILTER nvcc_sources INCLUDE REGEX "\\.cu$")
list(FILTER device_kernel_sources EXCLUDE REGEX "\\.cu$")
tallow_compile_cuda(nvcc_objects ${nvcc_sources})
add_library(tallow_cuda_kernels STATIC ${device_kernel_sources} ${nvcc_objects})
set_target_properties(tallow_cuda_kernels PROPERTIES LINKER_LANGUAGE C)
target_link_libraries(tallow_cuda_kernels PRIVATE tallow_internal tallow_cuda_headers)
target_include_directories(tallow_cuda_kernels PRIVATE ${cuda_folder})

file(GLOB cuda_sources CONFIGURE_DEPENDS ${cuda_folder}/*.c)
tallow_add_cuda_objects(tallow_cuda_host ${cuda_sources})
target_link_libraries(tallow_cuda_host PRIVATE tallow_cuda_headers)
list(JOIN TALLOW_CUDA_ARCHITECTURES " " architectures)
target_compile_definitions(tallow_cuda_host PRIVATE TL_CUDA_ARCHITECTURES="${architectures}")

tallow_add_module(cuda ${PROJECT_BINARY_DIR} $<TARGET_OBJECTS:tallow_cuda_host>)
target_link_libraries(tallow_cuda PRIVATE tallow_cuda_kernels ${TALLOW_CUDNN} ${TALLOW_CUBLAS}
                                          tallow_cuda_runtime)
target_link_options(tallow_cuda PRIVATE LINKER:--no-undefined)
tallow_ship_cuda_module(cuda)

# tallow.version.cuda, which must not have to load the module.
if(TALLOW_PYTHON OR SKBUILD)
  file(STRINGS ${TALLOW_CUDA_INCLUDE}/cuda_runtime_api.h runtime_line REGEX "define CUDART_VERSION")
  string(REGEX MATCH "([0-9][0-9])0([0-9])0" runtime_version "${runtime_line}")
  set(version_file ${PROJECT_BINARY_DIR}/python/tallow/cuda_version.txt)
  file(WRITE ${version_file} ${CMAKE_MATCH_1}.${CMAKE_MATCH_2})
  if(SKBUILD)
    install(FILES ${version_file} DESTINATION tallow COMPONENT python)
  endif()
endif()

# The wheel of modules/cuda/pyproject.toml, which may name no file above its folder.
if(SKBUILD AND NOT TALLOW_PYTHON)
  install(FILES LICENSE DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT python)
endif()

# The same host code over a stand-in for the runtime, which tests/gpu uses where there is no GPU.
if(TALLOW_TESTS)
  file(GLOB stand_in_sources CONFIGURE_DEPENDS tests/gpu/stand_in/*.c)
  tallow_add_module(cuda_stand_in ${PROJECT_BINARY_DIR}/tests ${stand_in_sources})
  target_link_libraries(tallow_cuda_stand_in PRIVATE tallow_cuda_host tallow_cuda_host_kernels
    tallow_cuda_headers ${TALLOW_CUDNN} m Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(tallow_cuda_stand_in PRIVATE LINKER:--no-undefined LINKER:-Bsymbolic
    LINKER:--wrap=tl_cuda_kernel_for)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/nccl.cmake)
