# The libFuzzer targets. They share the sanitizers' build, which counts edges to guide them.

if(NOT (TALLOW_SANITIZE AND TALLOW_TESTS AND TALLOW_IO AND CMAKE_C_COMPILER_ID MATCHES "Clang")
   OR TALLOW_SANITIZE STREQUAL "thread")
  return()
endif()

target_compile_options(tallow_core PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table)
# Tracing comparisons finds the words of a file format, but would slow the rest too much.
target_compile_options(tallow_io_objects PRIVATE -fsanitize=fuzzer-no-link)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)

set(fuzz_folder ${PROJECT_SOURCE_DIR}/tests/fuzz)
file(GLOB fuzzed_headers CONFIGURE_DEPENDS include/tallow/*.h)
add_custom_command(
  OUTPUT fuzz/api_calls.c
  COMMAND Python::Interpreter -B ${fuzz_folder}/calls/generate.py fuzz/api_calls.c
  DEPENDS ${fuzz_folder}/calls/generate.py ${fuzz_folder}/calls/fitting.py ${fuzzed_headers}
  COMMENT "Generating the calls to fuzz")
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)

add_custom_target(fuzzers)
foreach(name calls descriptions idx npy onnx safetensors)
  set(target fuzz_${name})
  add_executable(${target} ${fuzz_folder}/${target}.c ${fuzz_folder}/support/target.c)
  target_include_directories(${target} PRIVATE ${fuzz_folder})
  target_link_libraries(${target} PRIVATE tallow_io_objects tallow_static tallow_internal)
  target_link_options(${target} PRIVATE -fsanitize=fuzzer LINKER:--wrap=tl_buffer_acquire)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY fuzz)
  add_dependencies(fuzzers ${target})
  add_test(NAME ${target}
           COMMAND Python::Interpreter -B ${fuzz_folder}/run.py $<TARGET_FILE:${target}> fuzz)
endforeach()
target_sources(fuzz_calls PRIVATE ${fuzz_folder}/calls/numbers.c ${fuzz_folder}/calls/tensors.c
                                  ${PROJECT_BINARY_DIR}/fuzz/api_calls.c)
