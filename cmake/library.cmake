# libtallow, shared (tallow) and static (tallow_static), from one set of objects.

find_package(Threads REQUIRED)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(native_isas avx512 avx2 portable)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(native_isas neon portable)
else()
  set(native_isas portable)
endif()
set(TALLOW_ISAS "${native_isas}" CACHE STRING "Instruction sets to compile the kernels for")

# For each: bytes in a vector, the header in src/cpu/simd, then compiler flags.
set(isa_avx512 64 avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mf16c)
set(isa_avx2 32 avx2 -mavx2 -mfma -mf16c)
set(isa_neon 16 neon)
set(isa_portable 16 portable)
set(isa_portable16 64 portable -Wno-psabi -O1) # only for tests, and minutes quicker to compile

add_library(tallow_internal INTERFACE)
target_include_directories(tallow_internal INTERFACE ${PROJECT_SOURCE_DIR}/include
                                                     ${PROJECT_SOURCE_DIR}/src)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS
  src/base/*.c src/tensor/*.c src/kernel/*.c src/cpu/*.c
  src/device/*.c src/autograd/*.c src/ops/*.c src/nn/*.c src/distributed/*.c
  modules/manifest*.c)
# These are compiled for each instruction set and precision, and all others once.
file(GLOB_RECURSE tuned_sources CONFIGURE_DEPENDS src/cpu/*.simd.c)
list(REMOVE_ITEM core_sources ${tuned_sources})

add_library(tallow_core OBJECT ${core_sources})
target_link_libraries(tallow_core PRIVATE tallow_internal)
set(objects $<TARGET_OBJECTS:tallow_core>)
set(dependencies Threads::Threads m ${CMAKE_DL_LIBS})

foreach(isa IN LISTS TALLOW_ISAS)
  set(flags ${isa_${isa}})
  if(NOT flags)
    message(FATAL_ERROR "TALLOW_ISAS names ${isa}, which is not an instruction set")
  endif()
  list(POP_FRONT flags vector_bytes header)
  target_compile_definitions(tallow_core PRIVATE TL_WITH_${isa})
  foreach(precision 32 64)
    set(target tallow_${isa}_f${precision})
    add_library(${target} OBJECT ${tuned_sources})
    target_link_libraries(${target} PRIVATE tallow_internal)
    target_compile_options(${target} PRIVATE ${flags})
    target_compile_definitions(${target} PRIVATE TL_ISA=${isa} TL_PRECISION=${precision}
      TL_VECTOR_BYTES=${vector_bytes} TL_ISA_HEADER="cpu/simd/${header}.h")
    list(APPEND objects $<TARGET_OBJECTS:${target}>)
  endforeach()
endforeach()

# GCC's own static libbacktrace turns addresses into files and lines. Symbols serve without it.
set(libbacktrace ${TALLOW_LIBBACKTRACE})
if(NOT libbacktrace)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libbacktrace.a
                  OUTPUT_VARIABLE libbacktrace OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
get_filename_component(libbacktrace_folder "${libbacktrace}" DIRECTORY)
if(IS_ABSOLUTE "${libbacktrace}" AND EXISTS "${libbacktrace_folder}/include/backtrace.h")
  set_source_files_properties(src/base/symbols.c PROPERTIES COMPILE_DEFINITIONS
    "TL_HAVE_LIBBACKTRACE;TL_LIBBACKTRACE_HEADER=\"${libbacktrace_folder}/include/backtrace.h\"")
  set(static_unwinder ${libbacktrace})
  list(APPEND dependencies ${libbacktrace})
endif()

# It does not follow the release's number, since every release runs the programs of those before it.
set(soname_version 0)

add_library(tallow SHARED ${objects})
target_link_libraries(tallow PRIVATE ${dependencies})
# The unwinder for native stacks is linked in, so that it is no dependency.
target_link_options(tallow PRIVATE -static-libgcc)
target_link_options(tallow PRIVATE LINKER:-Bsymbolic-functions LINKER:--exclude-libs,ALL
                                   LINKER:-z,nodelete)
set_target_properties(tallow PROPERTIES VERSION ${PROJECT_VERSION}
                                        SOVERSION ${soname_version})

add_library(tallow_static STATIC ${objects})
target_link_libraries(tallow_static PUBLIC ${dependencies})
set_target_properties(tallow_static PROPERTIES OUTPUT_NAME tallow)

foreach(target tallow tallow_static)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()
