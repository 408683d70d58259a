# A C++ project, with no version and no build type, that holds kilnn as a subproject.
cmake_minimum_required(VERSION 3.21)
project(parent LANGUAGES CXX)

# Lists the settings that kilnn must leave alone: CMake's, but for those about C and for the tools
# and libraries that were found.
function(list_settings result)
  get_cmake_property(names VARIABLES)
  list(FILTER names INCLUDE REGEX "^(CMAKE|BUILD|PROJECT)_")
  list(FILTER names EXCLUDE REGEX "^CMAKE_(C_|HAVE_|CURRENT_FUNCTION|MATCH_|PARENT_LIST)")
  set(settings "")
  foreach(name IN LISTS names)
    list(APPEND settings "${name}=${${name}}")
  endforeach()
  foreach(name COMPILE_OPTIONS COMPILE_DEFINITIONS INCLUDE_DIRECTORIES LINK_OPTIONS)
    get_directory_property(value ${name})
    list(APPEND settings "${name}=${value}")
  endforeach()
  set(${result} "${settings}" PARENT_SCOPE)
endfunction()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libraries)
add_executable(program ../consumer/fused.cpp)

list_settings(before)
include(${FETCH}) # the manual's sample
list_settings(changed)
list(REMOVE_ITEM changed ${before})
if(changed)
  message(FATAL_ERROR "kilnn changed its parent's ${changed}")
endif()

add_executable(static_program ../consumer/fused.cpp)
target_link_libraries(static_program PRIVATE kilnn::kilnn_static)
install(TARGETS static_program)
