# Finds nvcc, cuBLAS and cuDNN. Only if all are there, it defines tallow_compile_cuda() and the
# targets tallow_cuda_headers and tallow_cuda_runtime. nvcc is run by plain commands, so a build
# that does not ask for the module never starts it, not even to configure.

set(TALLOW_CUDA AUTO CACHE STRING "Build the CUDA module: ON, OFF, or AUTO for if it can be")
set(TALLOW_CUDA_ARCHITECTURES "80;90;90-ptx" CACHE STRING "What to compile CUDA kernels for")
set(TALLOW_NVCC_FLAGS "" CACHE STRING "A list of further options for nvcc, such as -lineinfo")
set(TALLOW_CUDA_ROOT "" CACHE PATH "A CUDA toolkit, or the nvidia folder that pip installs")

if(NOT TALLOW_CUDA OR (TALLOW_CUDA STREQUAL "AUTO" AND (CMAKE_CROSSCOMPILING OR TALLOW_SANITIZE)))
  return()
endif()

# pip puts the toolkit in nvidia/cu13, and cuDNN and NCCL beside it.
set(pip_folders ${TALLOW_CUDA_ROOT})
foreach(python IN ITEMS ${Python_EXECUTABLE} python3)
  execute_process(COMMAND ${python} -c "import sysconfig; print(sysconfig.get_path('platlib'))"
                  OUTPUT_VARIABLE packages OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  list(APPEND pip_folders ${packages}/nvidia)
endforeach()
set(cuda_roots ${TALLOW_CUDA_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH})
set(pip_roots)
foreach(folder IN LISTS pip_folders)
  list(APPEND pip_roots ${folder}/cu13 ${folder}/cudnn ${folder}/nccl)
endforeach()

find_program(TALLOW_NVCC nvcc HINTS ${cuda_roots} PATHS /usr/local/cuda ${pip_roots}
             PATH_SUFFIXES bin cu13/bin)
if(TALLOW_NVCC)
  get_filename_component(toolkit ${TALLOW_NVCC} REALPATH)
  get_filename_component(toolkit ${toolkit}/../.. ABSOLUTE)
  if(NOT EXISTS ${toolkit}/nvvm) # a script that runs the real one, or a distribution's own layout
    list(APPEND cuda_roots /usr/local/cuda)
    set(toolkit ${cuda_roots} ${toolkit})
  endif()
  # Where to look for NVIDIA's headers and libraries, here and for NCCL.
  set(TALLOW_CUDA_HINTS ${toolkit} ${cuda_roots} ${pip_roots})
  find_path(TALLOW_CUDA_INCLUDE cuda_runtime_api.h HINTS ${toolkit} PATH_SUFFIXES include)
  find_library(TALLOW_CUDART cudart_static HINTS ${toolkit} PATH_SUFFIXES lib64 lib)
  find_path(TALLOW_CUBLAS_INCLUDE cublas_v2.h HINTS ${TALLOW_CUDA_HINTS} PATH_SUFFIXES include)
  find_library(TALLOW_CUBLAS NAMES cublas libcublas.so.13 NAMES_PER_DIR
               HINTS ${TALLOW_CUDA_HINTS} PATH_SUFFIXES lib64 lib)
  find_path(TALLOW_CUDNN_INCLUDE cudnn_graph.h HINTS ${TALLOW_CUDA_HINTS} PATH_SUFFIXES include)
  find_library(TALLOW_CUDNN NAMES cudnn libcudnn.so.9 NAMES_PER_DIR
               HINTS ${TALLOW_CUDA_HINTS} PATH_SUFFIXES lib64 lib)
endif()

foreach(part NVCC CUDA_INCLUDE CUDART CUBLAS_INCLUDE CUBLAS CUDNN_INCLUDE CUDNN)
  if(NOT TALLOW_${part} AND TALLOW_CUDA STREQUAL "AUTO")
    return()
  elseif(NOT TALLOW_${part})
    message(FATAL_ERROR "The CUDA module needs nvcc, cuBLAS and cuDNN 9, but TALLOW_${part} was "
                        "not found. Set TALLOW_CUDA_ROOT.")
  endif()
endforeach()

# Fused multiply-adds are written out, as on the CPU.
set(tallow_nvcc_flags -std=c++17 -O3 -fmad=false -DNDEBUG --extended-lambda --expt-relaxed-constexpr
    ${TALLOW_NVCC_FLAGS} -Xcompiler=-fPIC,-fvisibility=hidden -Xfatbin=-compress-all
    -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/modules/cuda)
foreach(architecture IN LISTS TALLOW_CUDA_ARCHITECTURES)
  if(architecture MATCHES "^([0-9]+)-ptx$")
    list(APPEND tallow_nvcc_flags -gencode=arch=compute_${CMAKE_MATCH_1},code=compute_${CMAKE_MATCH_1})
  else()
    list(APPEND tallow_nvcc_flags -gencode=arch=compute_${architecture},code=sm_${architecture})
  endif()
endforeach()
if(TALLOW_WERROR)
  list(APPEND tallow_nvcc_flags -Werror=all-warnings)
endif()

# Sets `variable` to the object files of the sources that follow it.
function(tallow_compile_cuda variable)
  set(objects)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/cuda)
  foreach(source IN LISTS ARGN)
    get_filename_component(source ${source} ABSOLUTE)
    get_filename_component(name ${source} NAME)
    set(object ${PROJECT_BINARY_DIR}/cuda/${name}.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d
      COMMAND ${CMAKE_CUDA_COMPILER_LAUNCHER} ${TALLOW_NVCC} ${tallow_nvcc_flags}
              -MD -MF ${object}.d -c ${source} -o ${object}
      COMMENT "Building CUDA object ${name}.o" VERBATIM)
    list(APPEND objects ${object})
  endforeach()
  set(${variable} ${objects} PARENT_SCOPE)
endfunction()

# Ships a module that links NVIDIA's libraries. In a wheel, it also finds those of pip's packages.
function(tallow_ship_cuda_module name)
  tallow_ship_module(${name})
  if(SKBUILD)
    set_target_properties(tallow_${name} PROPERTIES INSTALL_RPATH
      "$ORIGIN/../nvidia/cu13/lib;$ORIGIN/../nvidia/cudnn/lib;$ORIGIN/../nvidia/nccl/lib")
  endif()
endfunction()

add_library(tallow_cuda_headers INTERFACE)
target_include_directories(tallow_cuda_headers SYSTEM INTERFACE
  ${TALLOW_CUDA_INCLUDE} ${TALLOW_CUBLAS_INCLUDE} ${TALLOW_CUDNN_INCLUDE})

# The runtime is linked in and hidden, so it cannot clash with another library's.
add_library(tallow_cuda_runtime INTERFACE)
target_link_libraries(tallow_cuda_runtime INTERFACE tallow_cuda_headers ${TALLOW_CUDART} stdc++ m rt
                                                    Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(tallow_cuda_runtime INTERFACE LINKER:--exclude-libs,ALL)
