# The module that moves CUDA tensors between processes, tallow_nccl. One rank needs no MPI.

find_path(TALLOW_NCCL_INCLUDE nccl.h HINTS ${TALLOW_CUDA_HINTS} PATH_SUFFIXES include)
find_library(TALLOW_NCCL NAMES nccl libnccl.so.2 NAMES_PER_DIR HINTS ${TALLOW_CUDA_HINTS}
             PATH_SUFFIXES lib64 lib)
if(TALLOW_NCCL_INCLUDE AND TALLOW_NCCL)
  tallow_add_module(nccl ${PROJECT_BINARY_DIR} modules/nccl/nccl.c)
  target_include_directories(tallow_nccl SYSTEM PRIVATE ${TALLOW_NCCL_INCLUDE})
  target_link_libraries(tallow_nccl PRIVATE ${TALLOW_NCCL} tallow_cuda_runtime)
  target_link_options(tallow_nccl PRIVATE LINKER:--no-undefined)
  tallow_ship_cuda_module(nccl)
  if(TALLOW_TESTS)
    file(GLOB stand_in_sources CONFIGURE_DEPENDS tests/mpi/nccl_stand_in/*.c)
    tallow_add_module(nccl_stand_in ${PROJECT_BINARY_DIR}/tests modules/nccl/nccl.c
                      ${stand_in_sources})
    target_include_directories(tallow_nccl_stand_in SYSTEM PRIVATE ${TALLOW_NCCL_INCLUDE})
    target_link_libraries(tallow_nccl_stand_in PRIVATE tallow_cuda_headers m Threads::Threads)
    target_link_options(tallow_nccl_stand_in PRIVATE LINKER:--no-undefined LINKER:-Bsymbolic)
  endif()
elseif(TALLOW_MPI STREQUAL "ON" AND TALLOW_CUDA STREQUAL "ON")
  message(FATAL_ERROR "TALLOW_MPI and TALLOW_CUDA are ON, but NCCL was not found")
endif()
