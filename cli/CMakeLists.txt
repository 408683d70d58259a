# The kilnn command.

file(GLOB sources CONFIGURE_DEPENDS *.c ops/*.c random/*.c run/*.c)
add_executable(kilnn_cli ${sources})
target_include_directories(kilnn_cli PRIVATE .)
target_link_libraries(kilnn_cli PRIVATE kilnn::kilnn m ${CMAKE_DL_LIBS})
set_target_properties(kilnn_cli PROPERTIES OUTPUT_NAME kilnn)
if(WIN32)
  enable_language(RC)
  target_sources(kilnn_cli PRIVATE windows/kilnn.rc)
endif()

if(KILNN_DNNL_ROOT AND NOT CMAKE_CROSSCOMPILING)
  file(GLOB_RECURSE peer_sources CONFIGURE_DEPENDS peer/*.c)
  target_sources(kilnn_cli PRIVATE ${peer_sources})
  target_include_directories(kilnn_cli SYSTEM PRIVATE ${KILNN_DNNL_ROOT}/include)
  target_compile_definitions(kilnn_cli PRIVATE KILNN_WITH_PEER)
endif()

if(KILNN_INSTALL)
  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(kilnn_cli PROPERTIES
    INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/${to_libraries}")
  install(TARGETS kilnn_cli)
endif()
