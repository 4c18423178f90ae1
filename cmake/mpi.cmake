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

if(TALLOW_EXAMPLES)
  add_executable(data_parallel examples/distributed/data_parallel.c)
  target_link_libraries(data_parallel PRIVATE tallow)
  add_dependencies(data_parallel tallow_mpi)
endif()

# These are built beside the module, where a static program looks for it.
if(TALLOW_TESTS)
  add_executable(test_one_rank tests/mpi/test_one_rank.c)
  target_link_libraries(test_one_rank PRIVATE test_support)
  add_test(NAME test_one_rank COMMAND test_one_rank)

  add_executable(test_two_ranks tests/mpi/two_ranks.c)
  target_link_libraries(test_two_ranks PRIVATE tallow_static)
  add_test(NAME test_two_ranks COMMAND ${MPIEXEC_EXECUTABLE} --allow-run-as-root -n 2
           --host localhost:2 --bind-to none --mca plm isolated --mca pml ob1 --mca btl self,vader
           --mca oob_tcp_if_include lo $<TARGET_FILE:test_two_ranks>)
  set_tests_properties(test_two_ranks PROPERTIES TIMEOUT 240
    PASS_REGULAR_EXPRESSION "passed: [a-z]+: rank 1 failed: no such label"
    FAIL_REGULAR_EXPRESSION "line [0-9]+ failed|Sanitizer|runtime error")
endif()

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
  if(TALLOW_TESTS)
    tallow_add_module(nccl_stand_in ${PROJECT_BINARY_DIR}/tests modules/nccl/nccl.c
                      tests/mpi/nccl_stand_in.c)
    target_include_directories(tallow_nccl_stand_in SYSTEM PRIVATE ${TALLOW_NCCL_INCLUDE})
    target_link_libraries(tallow_nccl_stand_in PRIVATE tallow_cuda_headers)
    target_link_options(tallow_nccl_stand_in PRIVATE LINKER:--no-undefined LINKER:-Bsymbolic)
  endif()
elseif(TALLOW_MPI STREQUAL "ON" AND TALLOW_CUDA STREQUAL "ON")
  message(FATAL_ERROR "TALLOW_MPI and TALLOW_CUDA are ON, but NCCL was not found")
endif()
