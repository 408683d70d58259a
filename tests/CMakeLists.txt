# One cmocka program per test_NAME.c. Those in ops/ run once per instruction set,
# and those named test_NAME_dots.c with each of its dot-product extensions too.
#
# KILNN_TEST_SCALE=0.1 or 10 in the environment scales the number of random problems, and
# KILNN_TEST_SEED=N runs only the one whose seed a failure printed.

find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)
find_package(Threads REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c reference/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(test_support SYSTEM PUBLIC ${CMOCKA_INCLUDE_DIR})
target_link_libraries(test_support PUBLIC kilnn ${CMOCKA_LIBRARY} ${math_library} Threads::Threads)
target_compile_definitions(test_support PUBLIC TEST_SANITIZED=$<BOOL:${KILNN_SANITIZE}>)
if(MINGW) # Every thread gets the smallest stack in common use: that of macOS's threads.
  target_link_libraries(test_support PUBLIC pthread)
  target_link_options(test_support PUBLIC LINKER:--stack,524288)
endif()
if(KILNN_OPENMP)
  find_package(OpenMP REQUIRED COMPONENTS C)
  target_link_libraries(test_support PUBLIC OpenMP::OpenMP_C)
endif()

if(KILNN_TEST_POOL STREQUAL tbb)
  enable_language(CXX)
endif()
add_subdirectory(pools)

set(instruction_sets portable)
if(KILNN_X86_64)
  list(APPEND instruction_sets avx2 avx512)
  set(extensions avx2_vnni avx512_bf16)
elseif(KILNN_AARCH64)
  list(APPEND instruction_sets neon)
  set(extensions neon_dot)
endif()

# Further arguments are environment variables. Tests use more threads than there may be cores, so
# idle threads must sleep. With OMP_WAIT_POLICY=passive, small problems would not use them.
function(kilnn_register_test name program)
  set(environment GOMP_SPINCOUNT=0 KMP_BLOCKTIME=0 ${ARGN})
  # Under qemu-user, the CPU has no more than the test needs.
  if(CMAKE_CROSSCOMPILING AND name MATCHES "neon_dot$")
    list(APPEND environment QEMU_CPU=max,sve=off)
  elseif(CMAKE_CROSSCOMPILING AND KILNN_AARCH64)
    list(APPEND environment QEMU_CPU=cortex-a72)
  endif()
  add_test(NAME ${name} COMMAND ${program})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "${environment}")
endfunction()

file(GLOB test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  base/test_*.c graph/test_*.c ops/test_*.c)
foreach(source ${test_sources})
  cmake_path(GET source STEM program)
  cmake_path(GET source PARENT_PATH layer)
  string(REGEX REPLACE "^test_" "${layer}." name ${program})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE test_support)
  if(layer STREQUAL ops)
    set(levels ${instruction_sets})
    if(program MATCHES "_dots$")
      list(APPEND levels ${extensions})
    elseif(KILNN_X86_64 AND program MATCHES "attention|convert|norm|reorder|_types$")
      list(APPEND levels avx512_bf16) # These have kernels for its products or its rounding.
    endif()
    foreach(isa ${levels})
      kilnn_register_test(${name}.${isa} ${program} KILNN_MAX_ISA=${isa})
    endforeach()
  else()
    kilnn_register_test(${name} ${program})
  endif()
endforeach()

if(KILNN_INSTALL AND NOT CMAKE_CROSSCOMPILING AND NOT KILNN_SANITIZE)
  add_subdirectory(package)
endif()
# With link-time optimisation, each link to the static library takes minutes.
if(NOT CMAKE_INTERPROCEDURAL_OPTIMIZATION AND NOT CMAKE_C_FLAGS MATCHES -flto)
  add_subdirectory(fuzz)
  add_subdirectory(internal)
  set(links_quickly ON)
endif()
# These map terabytes and set resource limits, for which emulators and TSan have no room.
if(NOT WIN32 AND NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR
   AND NOT KILNN_SANITIZE STREQUAL THREAD)
  add_subdirectory(large)
endif()
if(KILNN_EXAMPLES)
  add_subdirectory(examples)
endif()
if(KILNN_PROGRAMS)
  add_subdirectory(cli)
endif()
if(KILNN_PYTHON AND KILNN_PROGRAMS AND KILNN_ONNX AND KILNN_INSTALL)
  add_subdirectory(docs)
endif()
if(TARGET kilnn_dnnl)
  add_subdirectory(dnnl)
endif()
# It needs the linker's --wrap.
if(CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT CMAKE_CROSSCOMPILING AND links_quickly)
  add_subdirectory(allocation)
endif()
if(KILNN_PYTHON)
  add_subdirectory(python)
endif()
