# The extension tallow._C (target tallow_python), with its argument tables and stubs generated from
# the public headers. The build folder also gets an importable package, made of links to the
# sources: PYTHONPATH=BUILD/python.

if(NOT TALLOW_PYTHON)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

set(package ${PROJECT_BINARY_DIR}/python/tallow)
set(tables ${PROJECT_BINARY_DIR}/generated_binding.c)

file(GLOB binding_inputs CONFIGURE_DEPENDS include/tallow/*.h tools/generate_binding/*.py
                                           python/ext/*.pyi python/tallow/_tensor/*.py)
add_custom_command(
  OUTPUT ${tables}
  COMMAND Python::Interpreter -B ${PROJECT_SOURCE_DIR}/tools/generate_binding
          ${PROJECT_SOURCE_DIR} ${tables} ${package}/_C
  DEPENDS ${binding_inputs}
  COMMENT "Generating the Python binding")

file(GLOB extension_sources CONFIGURE_DEPENDS python/ext/*.c)
Python_add_library(tallow_python MODULE WITH_SOABI ${extension_sources} ${tables})
target_include_directories(tallow_python PRIVATE python/ext)
target_link_libraries(tallow_python PRIVATE tallow_static)
# A private copy of the library, whose calls to itself need no indirection.
target_link_options(tallow_python PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
set_target_properties(tallow_python PROPERTIES OUTPUT_NAME _C LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  # Even compressed, line tables are a third of the file. Errors name Python's lines without them.
  target_link_options(tallow_python PRIVATE LINKER:--strip-debug)
  get_property(modules GLOBAL PROPERTY tallow_shipped_modules)
  if(modules)
    add_dependencies(tallow_python ${modules})
  endif()
  install(TARGETS tallow_python LIBRARY DESTINATION tallow COMPONENT python)
  install(DIRECTORY ${package}/_C DESTINATION tallow COMPONENT python)
  if(static_unwinder) # its licence, which heads its header, asks to go with binaries
    file(READ ${libbacktrace_folder}/include/backtrace.h header)
    string(FIND "${header}" "#ifndef" length)
    string(SUBSTRING "${header}" 0 ${length} notice)
    file(WRITE ${PROJECT_BINARY_DIR}/libbacktrace.txt "${notice}")
    install(FILES ${PROJECT_BINARY_DIR}/libbacktrace.txt
            DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT python)
  endif()
  return()
endif()

file(GLOB links ${package}/*)
foreach(link IN LISTS links)
  if(IS_SYMLINK ${link})
    file(REMOVE ${link})
  endif()
endforeach()

file(MAKE_DIRECTORY ${package})
file(GLOB package_entries CONFIGURE_DEPENDS python/tallow/*)
list(FILTER package_entries EXCLUDE REGEX "__pycache__$")
foreach(entry IN LISTS package_entries)
  get_filename_component(name ${entry} NAME)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()
