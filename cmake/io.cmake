# libtallow-io. It stands apart so that libtallow and the wheel need none of its dependencies.

if(NOT TALLOW_IO)
  return()
endif()

find_package(ZLIB)
find_path(JANSSON_INCLUDE_DIR jansson.h)
find_library(JANSSON_LIBRARY jansson)
find_path(NANOPB_INCLUDE_DIR pb_decode.h PATH_SUFFIXES nanopb)
find_library(NANOPB_LIBRARY protobuf-nanopb)
find_program(NANOPB_GENERATOR NAMES nanopb_generator.py nanopb_generator)
if(NOT (ZLIB_FOUND AND JANSSON_INCLUDE_DIR AND JANSSON_LIBRARY AND NANOPB_INCLUDE_DIR
        AND NANOPB_LIBRARY AND NANOPB_GENERATOR))
  message(FATAL_ERROR "libtallow-io needs Jansson, zlib and nanopb (libjansson-dev, zlib1g-dev, "
                      "libnanopb-dev and nanopb on Debian). Install them, or configure with "
                      "-DTALLOW_IO=OFF.")
endif()
set(io_libraries ${ZLIB_LIBRARIES} ${JANSSON_LIBRARY} ${NANOPB_LIBRARY})

# The generator is a Python program with an interpreter of its own, so the caller's paths are unset.
set(schema ${PROJECT_SOURCE_DIR}/src/io/onnx/schema)
set(decoders ${PROJECT_BINARY_DIR}/onnx_schema)
file(MAKE_DIRECTORY ${decoders})
add_custom_command(
  OUTPUT ${decoders}/schema.pb.c ${decoders}/schema.pb.h
  COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH --unset=PYTHONHOME ${NANOPB_GENERATOR} --quiet
          --output-dir=${decoders} schema.proto
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/src/io/onnx
  DEPENDS ${schema}.proto ${schema}.options
  COMMENT "Generating the decoders of ONNX's messages")

file(GLOB_RECURSE io_sources CONFIGURE_DEPENDS src/io/*.c)
add_library(tallow_io_objects OBJECT ${io_sources} ${decoders}/schema.pb.c)
target_include_directories(tallow_io_objects PRIVATE ${JANSSON_INCLUDE_DIR})
target_include_directories(tallow_io_objects SYSTEM PRIVATE ${NANOPB_INCLUDE_DIR} ${decoders})
target_link_libraries(tallow_io_objects PRIVATE tallow_internal ZLIB::ZLIB ${io_libraries})

add_library(tallow-io_static STATIC $<TARGET_OBJECTS:tallow_io_objects>)
target_link_libraries(tallow-io_static PUBLIC tallow_static ${io_libraries})
set_target_properties(tallow-io_static PROPERTIES OUTPUT_NAME tallow-io)

add_library(tallow-io SHARED $<TARGET_OBJECTS:tallow_io_objects>)
target_link_libraries(tallow-io PUBLIC tallow PRIVATE ${io_libraries} m)
# Debian's nanopb is a static library, whose names must not be exported.
target_link_options(tallow-io PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(tallow-io PROPERTIES VERSION ${PROJECT_VERSION}
                                           SOVERSION ${soname_version})
