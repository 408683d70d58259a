# What differs from one operating system to another.

if(CMAKE_C_COMPILER_ID STREQUAL MSVC)
  message(FATAL_ERROR "kilnn's kernels use the vector types of gcc and clang, which cl.exe lacks. "
    "Use clang-cl: -T ClangCL with Visual Studio, or else -DCMAKE_C_COMPILER=clang-cl.")
endif()
if(APPLE AND CMAKE_OSX_ARCHITECTURES MATCHES ";")
  message(FATAL_ERROR "Each architecture has kernels of its own. Give CMAKE_OSX_ARCHITECTURES "
    "one at a time, and join the libraries with lipo.")
endif()

if(WIN32)
  set(math_library "")
  add_compile_definitions(_USE_MATH_DEFINES _CRT_SECURE_NO_WARNINGS _CRT_NONSTDC_NO_WARNINGS)
else()
  set(math_library -lm)
  add_compile_definitions(_POSIX_C_SOURCE=200809L _DEFAULT_SOURCE _DARWIN_C_SOURCE)
endif()

if(MINGW)
  add_compile_definitions(_FILE_OFFSET_BITS=64)
endif()
if(MINGW AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  # mingw-w64's printf follows C99, but gcc would check formats against msvcrt's.
  add_compile_definitions(__printf__=__gnu_printf__)
  # gcc spills AVX vectors with aligned moves to a stack that it has not aligned (its bug 54412).
  # With LTO, the assembler runs at link time.
  add_compile_options(-Wa,-muse-unaligned-vector-move)
  add_link_options(-Wa,-muse-unaligned-vector-move)
endif()

# Makes a DLL export the functions that the public headers mark with KILNN_API. With dllexport in
# the objects, every program that links the static library would export them too.
function(kilnn_export_public_functions target)
  file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/kilnn/*.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
  set(names "")
  foreach(header ${headers})
    file(READ ${header} text)
    string(REGEX MATCHALL "\nKILNN_API [^(]*" declarations "${text}")
    list(TRANSFORM declarations REPLACE "^.*[ *\n]" "")
    list(APPEND names ${declarations})
  endforeach()
  list(JOIN names "\n" lines)
  file(CONFIGURE OUTPUT kilnn.def CONTENT "EXPORTS\n${lines}\n")
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/kilnn.def)
  set_target_properties(${target} PROPERTIES PREFIX "")
endfunction()
