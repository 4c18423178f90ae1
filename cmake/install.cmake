# What `cmake --install` puts under a prefix, which may be moved afterwards. The target
# tallow_installed builds just that.

if(SKBUILD)
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# CMake knows the static libraries' dependencies as targets, and pkg-config as flags.
set(libraries tallow tallow_static)
set(packages tallow)
set(static_flags -pthread -lm ${static_unwinder})
foreach(name IN LISTS CMAKE_DL_LIBS)
  list(APPEND static_flags -l${name})
endforeach()
list(JOIN static_flags " " static_flags)
set_target_properties(tallow_static PROPERTIES EXPORT_NAME static)

if(TALLOW_IO)
  list(APPEND libraries tallow-io tallow-io_static)
  list(APPEND packages tallow-io)
  set_target_properties(tallow-io PROPERTIES EXPORT_NAME io INSTALL_RPATH $ORIGIN)
  set_target_properties(tallow-io_static PROPERTIES EXPORT_NAME io_static)
endif()

get_property(modules GLOBAL PROPERTY tallow_shipped_modules)
add_custom_target(tallow_installed)
add_dependencies(tallow_installed ${libraries} ${modules})

install(TARGETS ${libraries} EXPORT tallow INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tallow TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tallow)
configure_file(cmake/tallow-config.cmake.in tallow-config.cmake @ONLY)
write_basic_package_version_file(tallow-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT tallow NAMESPACE tallow:: FILE tallow-targets.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/tallow-config.cmake
              ${PROJECT_BINARY_DIR}/tallow-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH headers_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR}
                                          ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(package IN LISTS packages)
  configure_file(cmake/${package}.pc.in ${package}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${package}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
