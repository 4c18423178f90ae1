cmake_minimum_required(VERSION 3.20)

file(STRINGS include/tallow/runtime.h version_line REGEX "define TL_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(tallow VERSION ${version} LANGUAGES C)

option(TALLOW_IO "Build libtallow-io, which needs Jansson, zlib and nanopb" ON)
option(TALLOW_EXAMPLES "Build the examples and the C benchmarks" ON)
option(TALLOW_TESTS "Build the C tests, which need cmocka" OFF)
option(TALLOW_PYTHON "Build the Python extension" OFF)
option(TALLOW_MANYLINUX "Make modules look for their libraries only where pip puts them" OFF)
option(TALLOW_WERROR "Treat warnings as errors" OFF)
set(TALLOW_SANITIZE OFF CACHE STRING "ON builds with ASan and UBSan, and thread with ThreadSanitizer")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/flags.cmake)
include(cmake/library.cmake)

if(TALLOW_TESTS)
  enable_testing()
endif()

include(cmake/io.cmake)
include(cmake/modules.cmake)
include(cmake/cuda.cmake)
include(cmake/mpi.cmake)
include(cmake/python.cmake)
include(cmake/examples.cmake)
include(cmake/bench.cmake)
include(cmake/fuzz.cmake)
include(cmake/install.cmake)

if(TALLOW_TESTS)
  add_subdirectory(tests/c)
endif()
