# libkilnn: one set of objects for the shared and the static library.

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
include_directories(${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS base/*.c ops/*.c)
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.c)
file(GLOB dot_sources CONFIGURE_DEPENDS kernels/*_int8.c kernels/*_bf16.c)
list(FILTER kernel_sources EXCLUDE REGEX "_bf16[.]c$")

find_package(Threads REQUIRED)
set(dependencies ${math_library} Threads::Threads)
if(KILNN_COVERAGE)
  # gcov derives most counts by subtraction, so one update lost to a race would mark a line as run.
  add_compile_options(--coverage -fprofile-update=atomic)
endif()
add_library(kilnn_core OBJECT ${core_sources})
# -O3 makes the loops around the kernels a third larger, and no faster.
set(compact "$<${is_release}:-O2;$<$<NOT:$<BOOL:${MSVC}>>:-ftree-vectorize>>")
target_compile_options(kilnn_core PRIVATE "${compact}")
# The same goes for these kernels, which unroll what they need themselves.
file(GLOB compact_kernels CONFIGURE_DEPENDS kernels/depthwise_*.c kernels/slide*.c kernels/tap_*.c kernels/norm*.c
     kernels/map.c kernels/map_gradient.c kernels/move.c kernels/softmax_rows.c kernels/sweep.c)
list(FILTER compact_kernels EXCLUDE REGEX "tap_picks[.]c$")
set_source_files_properties(${compact_kernels} PROPERTIES COMPILE_OPTIONS
  "$<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:NAME>,kilnn_portable>>:${compact}>")
# In these, gcc would give each vectorised loop a second one, with shorter vectors, for its end,
# and unroll the scalar one.
set_source_files_properties(kernels/convert.c kernels/map_integer.c kernels/totals.c PROPERTIES
  COMPILE_OPTIONS "$<$<C_COMPILER_ID:GNU>:--param=vect-epilogues-nomask=0;--param=max-completely-peel-times=3>")
# In these, it would copy the shared endings of tiles for each of their callers.
set_source_files_properties(kernels/gemm.c kernels/gemm_int8.c PROPERTIES
  COMPILE_OPTIONS "$<$<C_COMPILER_ID:GNU>:-fno-ipa-cp-clone>")
set(objects $<TARGET_OBJECTS:kilnn_core>)
if(KILNN_OPENMP)
  find_package(OpenMP COMPONENTS C)
  if(NOT OpenMP_C_FOUND)
    message(FATAL_ERROR "The compiler's OpenMP runtime is missing. Install it (for clang, libomp; on "
      "macOS also give its prefix as -DOpenMP_ROOT), or build without threads: -DKILNN_OPENMP=OFF.")
  endif()
  target_link_libraries(kilnn_core PRIVATE OpenMP::OpenMP_C)
  list(APPEND dependencies OpenMP::OpenMP_C)
endif()

# Networks. These only decide what runs, so size matters more than speed.
file(GLOB network_sources CONFIGURE_DEPENDS graph/*.c)
add_library(kilnn_network OBJECT ${network_sources})
target_compile_options(kilnn_network PRIVATE $<${is_release}:-Os>)
list(APPEND objects $<TARGET_OBJECTS:kilnn_network>)
if(KILNN_ONNX)
  include(${PROJECT_SOURCE_DIR}/cmake/onnx.cmake)
else()
  target_sources(kilnn_network PRIVATE onnx/absent.c)
endif()

# The same kernel sources are compiled once for each instruction set. Those that use dot-product
# instructions are compiled once more with them, as the set ISA_dots.
macro(kilnn_add_objects name isa sources)
  add_library(kilnn_${name} OBJECT ${sources})
  target_compile_definitions(kilnn_${name} PRIVATE KN_ISA=${name} KN_SIMD_HEADER="simd/${isa}.h"
                                                   KN_SIMD_TYPES_HEADER="simd/${isa}_types.h")
  target_compile_options(kilnn_${name} PRIVATE ${ARGN})
  # UBSan's checks of each pointer double the time to compile a kernel. ASan still checks its accesses.
  if(KILNN_SANITIZE STREQUAL QUICK)
    target_compile_options(kilnn_${name} PRIVATE
                           -fno-sanitize=null,alignment,pointer-overflow,object-size)
  endif()
  # The planners' branches guide a fuzzer. The kernels' would only slow it.
  if(KILNN_FUZZ)
    target_compile_options(kilnn_${name} PRIVATE -fno-sanitize=fuzzer-no-link)
  endif()
  list(APPEND objects $<TARGET_OBJECTS:kilnn_${name}>)
endmacro()

macro(kilnn_add_kernels isa)
  kilnn_add_objects(${isa} ${isa} "${kernel_sources}" ${ARGN})
  if(NOT ${isa} STREQUAL portable)
    kilnn_add_objects(${isa}_dots ${isa} "${dot_sources}" -DKN_HAS_DOTS ${ARGN})
  endif()
endmacro()

# These choose their own loops to specialise, and -O3 would copy each of those for every flag.
set_source_files_properties(kernels/tap_picks.c kernels/tap_pixels.c kernels/tap_runs.c PROPERTIES
  COMPILE_OPTIONS "$<$<C_COMPILER_ID:GNU>:-fno-unswitch-loops;-fno-split-loops;-fno-peel-loops;-fno-version-loops-for-strides;-fno-split-paths;-fno-tree-loop-vectorize;-fno-thread-jumps;-fno-align-jumps;-fno-tree-ch;-fno-tree-pre>")

include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" KILNN_X86_64)
check_symbol_exists(__aarch64__ "" KILNN_AARCH64)
kilnn_add_kernels(portable $<${is_release}:-Os>)
if(KILNN_X86_64)
  # By default gcc parks spare integers in vector and mask registers, and fetching them takes the
  # very ports that the multiply-adds need. With Zen 3's costs it leaves the masks alone.
  add_compile_options($<$<C_COMPILER_ID:GNU>:-mtune-ctrl=^inter_unit_moves_to_vec>)
  kilnn_add_kernels(avx2 -mavx2 -mfma -mf16c)
  kilnn_add_kernels(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma
                    $<$<C_COMPILER_ID:GNU>:-mtune=znver3>)
elseif(KILNN_AARCH64)
  kilnn_add_kernels(neon)
endif()

add_library(kilnn SHARED ${objects})
add_library(kilnn_static STATIC ${objects})
foreach(library kilnn kilnn_static)
  add_library(kilnn::${library} ALIAS ${library})
  target_link_libraries(${library} PRIVATE ${dependencies})
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME kilnn LINKER_LANGUAGE C)
endforeach()
if(WIN32)
  kilnn_export_public_functions(kilnn)
endif()
if(MSVC) # kilnn.lib is the DLL's import library
  set_target_properties(kilnn_static PROPERTIES OUTPUT_NAME kilnn_static)
endif()
# Before 1.0 a minor release may add fields to the argument structs.
set_target_properties(kilnn PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

include(${PROJECT_SOURCE_DIR}/cmake/install.cmake)
