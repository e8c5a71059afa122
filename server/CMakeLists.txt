pkg_check_modules(server_libraries REQUIRED IMPORTED_TARGET GLOBAL libuv libcrypto yaml-0.1 jansson)
find_library(HTTP_PARSER http_parser REQUIRED)

flotilla_layer(server USES routing rpc proto PkgConfig::server_libraries Threads::Threads
                      HIDES ${HTTP_PARSER} m)
target_compile_definitions(server PUBLIC FLOTILLA_VERSION="${PROJECT_VERSION}")

include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
flotilla_embed(server api_descriptor_set ${PROJECT_BINARY_DIR}/generated/flotilla.binpb)

add_executable(flotilla main.c)
set_target_properties(flotilla PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_options(flotilla PRIVATE ${FLOTILLA_WARNINGS})
target_link_libraries(flotilla PRIVATE server)

# The sanitizers bring their own allocator.
if(NOT FLOTILLA_SANITIZE)
  pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
  target_link_libraries(flotilla PRIVATE PkgConfig::jemalloc)
endif()
