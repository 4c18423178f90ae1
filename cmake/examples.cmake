# The examples, built as a user's program is: on the public headers and the shared libraries.

if(NOT TALLOW_EXAMPLES OR NOT TALLOW_IO)
  return()
endif()

add_executable(fashion_mnist examples/fashion_mnist.c examples/support/dataset.c
                             examples/support/progress.c)
target_link_libraries(fashion_mnist PRIVATE tallow-io)

add_executable(predict examples/predict.c examples/support/dataset.c)
target_link_libraries(predict PRIVATE tallow-io)

foreach(name classify retrain)
  add_executable(${name} examples/${name}.c examples/support/photo.c)
  target_link_libraries(${name} PRIVATE tallow-io)
endforeach()

add_executable(custom_operator examples/custom_operator.c)
target_link_libraries(custom_operator PRIVATE tallow m)
