# Compiler flags for everything in the project.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_UNITY_BUILD OFF) # static names repeat from file to file
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endif()

# A parent project may have no build type. Unoptimised kernels are far too slow to get by accident.
set(is_release $<CONFIG:Release>)
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND NOT CMAKE_C_FLAGS MATCHES "(^| )-O")
  message(STATUS "kilnn: there is no build type, so kilnn alone is compiled as for Release")
  string(APPEND CMAKE_C_FLAGS " ${CMAKE_C_FLAGS_RELEASE}")
  set(is_release 1)
endif()

# Results must not depend on the user's CFLAGS. The fast-math flags are removed rather than
# overridden, since at link time they add start-up code that changes the host's floating-point mode.
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
foreach(flags CMAKE_C_FLAGS CMAKE_C_FLAGS_${build_type} CMAKE_SHARED_LINKER_FLAGS
              CMAKE_MODULE_LINKER_FLAGS CMAKE_EXE_LINKER_FLAGS)
  string(REPLACE "-Ofast" "-O3" ${flags} "${${flags}}")
  string(REGEX REPLACE "-ffast-math|-funsafe-math-optimizations|-mdaz-ftz" "" ${flags} "${${flags}}")
endforeach()
if(MSVC) # clang-cl, where -Wall means every warning there is
  add_compile_options(/clang:-fno-fast-math /clang:-ffp-contract=off /clang:-fno-math-errno /W4)
else()
  add_compile_options(-fno-fast-math -ffp-contract=off -fno-math-errno -Wall -Wextra)
  # The same flags may come in CC, or from a parent project.
  add_link_options(-fno-fast-math -fno-unsafe-math-optimizations)
endif()
# Newer clangs decline a few requests to unroll, which is nothing that a user could act on.
add_compile_options(-Wshadow -Wvla $<$<C_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)
include(${CMAKE_CURRENT_LIST_DIR}/systems.cmake)

if(KILNN_COVERAGE)
  add_link_options(--coverage)
endif()
if(KILNN_WERROR)
  add_compile_options(-Werror)
endif()
if(KILNN_FUZZ)
  set(KILNN_SANITIZE QUICK)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(KILNN_SANITIZE STREQUAL THREAD)
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
elseif(KILNN_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()
