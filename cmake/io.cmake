# libtallow-io. It stands apart so that libtallow and the wheel need neither Jansson nor zlib.

if(NOT TALLOW_IO)
  return()
endif()

find_package(ZLIB)
find_path(JANSSON_INCLUDE_DIR jansson.h)
find_library(JANSSON_LIBRARY jansson)
if(NOT ZLIB_FOUND OR NOT JANSSON_INCLUDE_DIR OR NOT JANSSON_LIBRARY)
  message(FATAL_ERROR "libtallow-io needs Jansson and zlib (libjansson-dev and zlib1g-dev on "
                      "Debian). Install them, or configure with -DTALLOW_IO=OFF.")
endif()

file(GLOB io_sources CONFIGURE_DEPENDS src/io/*.c)
add_library(tallow_io_objects OBJECT ${io_sources})
target_include_directories(tallow_io_objects PRIVATE ${JANSSON_INCLUDE_DIR})
target_link_libraries(tallow_io_objects PRIVATE tallow_internal ZLIB::ZLIB ${JANSSON_LIBRARY})

add_library(tallow-io_static STATIC $<TARGET_OBJECTS:tallow_io_objects>)
target_link_libraries(tallow-io_static PUBLIC tallow_static ${ZLIB_LIBRARIES} ${JANSSON_LIBRARY})
set_target_properties(tallow-io_static PROPERTIES OUTPUT_NAME tallow-io)

add_library(tallow-io SHARED $<TARGET_OBJECTS:tallow_io_objects>)
target_link_libraries(tallow-io PUBLIC tallow PRIVATE ZLIB::ZLIB ${JANSSON_LIBRARY})
set_target_properties(tallow-io PROPERTIES VERSION ${PROJECT_VERSION}
                                           SOVERSION ${soname_version})
