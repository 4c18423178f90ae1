# The benchmarks in C. That of layers links statically, to time each convolution algorithm by itself.

if(TALLOW_EXAMPLES)
  add_executable(bench_layers bench/layers.c bench/layer_shapes.c)
  target_link_libraries(bench_layers PRIVATE tallow_static tallow_internal)
endif()

if(TALLOW_EXAMPLES AND TALLOW_IO)
  add_executable(bench_deploy bench/deploy.c)
  target_link_libraries(bench_deploy PRIVATE tallow-io)
endif()
