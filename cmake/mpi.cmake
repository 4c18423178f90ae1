# The module that moves data between processes, tallow_mpi.

set(TALLOW_MPI AUTO CACHE STRING "Build the MPI module: ON, OFF, or AUTO for where it can run")

# It binds an MPI at run time, by the calling conventions of these CPUs. See modules/mpi/abi.h.
if(NOT TALLOW_MPI OR (TALLOW_MPI STREQUAL "AUTO" AND CMAKE_CROSSCOMPILING))
  return()
elseif(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  if(TALLOW_MPI STREQUAL "AUTO")
    return()
  endif()
  message(FATAL_ERROR "TALLOW_MPI is ON, but the module needs x86-64 or AArch64")
endif()

file(GLOB mpi_sources CONFIGURE_DEPENDS modules/mpi/*.c)
tallow_add_module(mpi ${PROJECT_BINARY_DIR} ${mpi_sources})
target_link_libraries(tallow_mpi PRIVATE ${CMAKE_DL_LIBS})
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
  target_link_libraries(test_two_ranks PRIVATE tallow_static tallow_internal)
  find_program(MPIEXEC_EXECUTABLE NAMES mpiexec mpirun)
  execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE mpiexec_version)
  if(mpiexec_version MATCHES "Open MPI|OpenRTE")
    set(mpiexec_flags --allow-run-as-root --host localhost:2 --bind-to none --mca plm isolated
                      --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo)
  endif()
  add_test(NAME test_two_ranks
           COMMAND ${MPIEXEC_EXECUTABLE} ${mpiexec_flags} -n 2 $<TARGET_FILE:test_two_ranks>)
  set_tests_properties(test_two_ranks PROPERTIES TIMEOUT 240
    PASS_REGULAR_EXPRESSION "passed: [a-z]+: rank 1 failed: no such label"
    FAIL_REGULAR_EXPRESSION "line [0-9]+ failed|Sanitizer|runtime error")
endif()
