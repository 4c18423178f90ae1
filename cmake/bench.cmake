# The per-layer benchmark. It links statically, to time each convolution algorithm by itself.

if(TALLOW_EXAMPLES)
  add_executable(bench_layers bench/layers.c bench/layer_shapes.c)
  target_link_libraries(bench_layers PRIVATE tallow_static tallow_internal)
endif()
