# Modules: shared objects that the library loads from its own folder, as tallow_NAME.so.

function(tallow_add_module name folder)
  add_library(tallow_${name} MODULE ${ARGN})
  target_link_libraries(tallow_${name} PRIVATE tallow_internal)
  set_target_properties(tallow_${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()

# Puts a module beside the Python extension when it is built, and in the wheel or the installation.
function(tallow_ship_module name)
  if(TALLOW_MANYLINUX)
    # As a RUNPATH, which yields to LD_LIBRARY_PATH.
    target_link_options(tallow_${name} PRIVATE LINKER:--enable-new-dtags LINKER:--no-undefined)
  else()
    set_target_properties(tallow_${name} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
  if(TALLOW_PYTHON)
    set(package ${PROJECT_BINARY_DIR}/python/tallow)
    add_custom_command(TARGET tallow_${name} POST_BUILD
      COMMAND ${CMAKE_COMMAND} -E make_directory ${package}
      COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:tallow_${name}> ${package})
  endif()
  set_property(GLOBAL APPEND PROPERTY tallow_shipped_modules tallow_${name})
  if(SKBUILD)
    install(TARGETS tallow_${name} LIBRARY DESTINATION tallow COMPONENT python)
  else()
    include(GNUInstallDirs)
    install(TARGETS tallow_${name} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  endif()
endfunction()

set(TALLOW_ONEDNN AUTO CACHE STRING "Build the oneDNN module: ON, OFF, or AUTO for if it is found")

if(TALLOW_ONEDNN)
  # oneDNN's own CMake package demands OpenCL's headers, which the CPU's kernels do not need.
  find_path(ONEDNN_INCLUDE_DIR oneapi/dnnl/dnnl.h)
  find_library(ONEDNN_LIBRARY dnnl)
  if(ONEDNN_INCLUDE_DIR AND ONEDNN_LIBRARY)
    tallow_add_module(onednn ${PROJECT_BINARY_DIR} modules/onednn/onednn.c modules/onednn/slices.c)
    target_include_directories(tallow_onednn SYSTEM PRIVATE ${ONEDNN_INCLUDE_DIR})
    target_link_libraries(tallow_onednn PRIVATE ${ONEDNN_LIBRARY} m)
    tallow_ship_module(onednn)
    if(TALLOW_MANYLINUX) # Intel's wheel installs into the environment's lib
      set_target_properties(tallow_onednn PROPERTIES INSTALL_RPATH $ORIGIN/../../..)
    endif()
    if(TALLOW_PYTHON)
      add_dependencies(tallow_static tallow_onednn) # and so with the extension
    endif()
  elseif(NOT TALLOW_ONEDNN STREQUAL "AUTO")
    message(FATAL_ERROR "TALLOW_ONEDNN is ON, but oneDNN was not found (Debian: libdnnl-dev)")
  endif()
endif()

if(TALLOW_TESTS)
  file(GLOB test_modules CONFIGURE_DEPENDS tests/modules/*.c)
  foreach(source IN LISTS test_modules)
    get_filename_component(name ${source} NAME_WE)
    tallow_add_module(${name} ${PROJECT_BINARY_DIR}/tests/c ${source})
    add_dependencies(tallow_static tallow_${name})
  endforeach()
endif()
