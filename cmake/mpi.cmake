# The modules that move data between processes: tallow_mpi, and tallow_nccl for CUDA tensors.

set(TALLOW_MPI AUTO CACHE STRING "Build the MPI module: ON, OFF, or AUTO for if it is found")

if(NOT TALLOW_MPI OR (TALLOW_MPI STREQUAL "AUTO" AND CMAKE_CROSSCOMPILING))
  return()
endif()

find_package(MPI 3.0 QUIET COMPONENTS C)
if(NOT MPI_C_FOUND AND TALLOW_MPI STREQUAL "AUTO")
  return()
elseif(NOT MPI_C_FOUND)
  message(FATAL_ERROR "TALLOW_MPI is ON, but MPI was not found (Debian: libopenmpi-dev openmpi-bin)")
endif()

tallow_add_module(mpi ${PROJECT_BINARY_DIR} modules/mpi/mpi.c)
target_link_libraries(tallow_mpi PRIVATE MPI::MPI_C ${CMAKE_DL_LIBS})
target_compile_options(tallow_mpi PRIVATE -O3) # vectorises the division of an average
tallow_ship_module(mpi)
add_dependencies(tallow_static tallow_mpi) # and so with the extension

if(NOT TARGET tallow_cuda_runtime)
  return()
endif()

find_path(TALLOW_NCCL_INCLUDE nccl.h HINTS ${TALLOW_CUDA_HINTS} PATH_SUFFIXES include)
find_library(TALLOW_NCCL NAMES nccl libnccl.so.2 NAMES_PER_DIR HINTS ${TALLOW_CUDA_HINTS}
             PATH_SUFFIXES lib64 lib)
if(TALLOW_NCCL_INCLUDE AND TALLOW_NCCL)
  tallow_add_module(nccl ${PROJECT_BINARY_DIR} modules/nccl/nccl.c)
  target_include_directories(tallow_nccl SYSTEM PRIVATE ${TALLOW_NCCL_INCLUDE})
  target_link_libraries(tallow_nccl PRIVATE ${TALLOW_NCCL} tallow_cuda_runtime)
  target_link_options(tallow_nccl PRIVATE LINKER:--no-undefined)
  tallow_ship_module(nccl)
elseif(TALLOW_MPI STREQUAL "ON" AND TALLOW_CUDA STREQUAL "ON")
  message(FATAL_ERROR "TALLOW_MPI and TALLOW_CUDA are ON, but NCCL was not found")
endif()
