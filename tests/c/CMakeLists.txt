# Each test_*.c is a cmocka program. They link statically, and so can reach internal functions.

find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${CMOCKA_INCLUDE_DIR})
target_link_libraries(test_support PUBLIC tallow_static tallow_internal ${CMOCKA_LIBRARY})
if(CMAKE_CROSSCOMPILING_EMULATOR)
  target_compile_definitions(test_support PRIVATE TL_EMULATED)
endif()

file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
if(NOT TALLOW_IO)
  list(FILTER test_sources EXCLUDE REGEX "/test_io[^/]*$")
endif()

foreach(source IN LISTS test_sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  if(name MATCHES "^test_io")
    target_link_libraries(${name} PRIVATE tallow_io_objects)
  endif()
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# The GPU's kernels, on an emulated grid. An emulated CPU would add only time.
if(NOT CMAKE_CROSSCOMPILING_EMULATOR)
  file(GLOB gpu_kernel_tests CONFIGURE_DEPENDS gpu_kernels/*.c)
  add_executable(test_gpu_kernels ${gpu_kernel_tests})
  target_link_libraries(test_gpu_kernels PRIVATE test_support tallow_cuda_host_kernels)
  add_test(NAME test_gpu_kernels COMMAND test_gpu_kernels)
endif()

# The longest start first, so that no core is idle at the end.
get_property(tests DIRECTORY PROPERTY TESTS)
list(FILTER tests INCLUDE REGEX "_kernels$|test_(engine|fusion|inference)")
set_tests_properties(${tests} PROPERTIES COST 10)
set_tests_properties(test_conv_kernels PROPERTIES COST 100)
