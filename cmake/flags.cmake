set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Line tables let errors and native stacks name files and lines.
set(CMAKE_C_FLAGS_RELEASE "-O2 -g1 -DNDEBUG")

add_compile_definitions(_GNU_SOURCE)
add_compile_options(
  -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2
  -Wno-unused-parameter -Wno-missing-field-initializers
  # Fused multiply-adds are written out, so that results do not depend on the compiler.
  -ffp-contract=off -fno-math-errno
  # The library's calls to itself are direct, and may be inlined.
  -fno-semantic-interposition -fno-plt)

if(CMAKE_C_COMPILER_ID MATCHES "Clang")
  add_compile_options(-fdebug-default-version=4) # the newest that libbacktrace reads from Clang
endif()

if(TALLOW_WERROR)
  add_compile_options(-Werror)
elseif(TALLOW_MANYLINUX) # a function that the old glibc lacks would otherwise fail only at import
  add_compile_options(-Werror=implicit-function-declaration)
endif()

if(TALLOW_SANITIZE STREQUAL "thread")
  add_compile_options(-O1 -fsanitize=thread)
  add_link_options(-fsanitize=thread)
elseif(TALLOW_SANITIZE)
  add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
  add_compile_definitions(TL_SANITIZE_ADDRESS)
  if(CMAKE_C_COMPILER_ID MATCHES "Clang")
    # Unrolling instrumented loops takes minutes, and makes the tests no faster.
    add_compile_options("SHELL:-mllvm -pragma-unroll-threshold=0" -Wno-pass-failed)
  endif()
endif()
