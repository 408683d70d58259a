# An outside project in one language, LANGUAGE, that links to each form of the library.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES ${LANGUAGE})

find_package(kilnn ${VERSION} REQUIRED CONFIG)

# Warnings from kilnn's headers must show.
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
add_compile_options(-pedantic-errors -Wall -Wextra -Werror)
set(CMAKE_${LANGUAGE}_EXTENSIONS OFF)
enable_testing()

foreach(standard IN LISTS STANDARDS)
  foreach(library kilnn kilnn_static)
    add_executable(${library}_${standard} ${SOURCE})
    set_target_properties(${library}_${standard} PROPERTIES ${LANGUAGE}_STANDARD ${standard})
    target_link_libraries(${library}_${standard} PRIVATE kilnn::${library})
    add_test(NAME ${library}_${standard} COMMAND ${library}_${standard})
  endforeach()
endforeach()
