# The Python package. The build tree's python/ folder can go on PYTHONPATH as it is.

find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
set(package ${CMAKE_CURRENT_BINARY_DIR}/kilnn)

file(GLOB sources CONFIGURE_DEPENDS binding/*.c)
add_library(kilnn_python MODULE ${sources})
target_compile_definitions(kilnn_python PRIVATE Py_LIMITED_API=0x030B0000)
# NumPy comes first: Debian links its own NumPy 1's headers into Python's folder.
target_link_libraries(kilnn_python PRIVATE kilnn_static Python3::NumPy Python3::Module)
# The library's symbols stay inside, where another copy of it cannot take their place.
target_link_options(kilnn_python PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
set(suffix .abi3.so)
if(WIN32) # where the headers ask for the stable ABI's python3.lib
  set(suffix .pyd)
  target_link_directories(kilnn_python PRIVATE ${Python3_LIBRARY_DIRS})
endif()
set_target_properties(kilnn_python PROPERTIES OUTPUT_NAME _core PREFIX "" SUFFIX ${suffix}
  LIBRARY_OUTPUT_DIRECTORY ${package} C_VISIBILITY_PRESET hidden)

file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kilnn kilnn/*)
list(REMOVE_ITEM entries __pycache__)
file(MAKE_DIRECTORY ${package})
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kilnn/${entry} ${package}/${entry}
    SYMBOLIC RESULT ignored) # Windows may refuse, and wheels do not need the links
endforeach()

install(TARGETS kilnn_python DESTINATION kilnn COMPONENT python EXCLUDE_FROM_ALL)
