pkg_check_modules(server_libraries REQUIRED IMPORTED_TARGET GLOBAL libuv libcrypto yaml-0.1 jansson)
find_library(CSV csv REQUIRED)

flotilla_layer(server USES routing mirror rpc proto PkgConfig::server_libraries Threads::Threads
                      HIDES ${CSV} m)
target_compile_definitions(server PUBLIC FLOTILLA_VERSION="${PROJECT_VERSION}")

include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
flotilla_embed(server api_descriptor_set ${PROJECT_BINARY_DIR}/generated/flotilla.binpb)
include(${PROJECT_SOURCE_DIR}/cmake/dashboard.cmake)
flotilla_embed_dashboard(server ${CMAKE_CURRENT_SOURCE_DIR}/dashboard)

# The sanitizers bring their own allocator.
if(NOT FLOTILLA_SANITIZE)
  pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
  set(allocator PkgConfig::jemalloc)
endif()

add_executable(flotilla main.c)

# For the tests of upgrades. Its own version.c takes the place of the library's.
add_executable(flotilla_next main.c version.c)
target_compile_definitions(flotilla_next PRIVATE PAYLOAD_VERSIONS_AHEAD=1)
if(NOT FLOTILLA_TESTS AND NOT FLOTILLA_SANITIZE)
  set_target_properties(flotilla_next PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

foreach(program flotilla flotilla_next)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_compile_options(${program} PRIVATE ${FLOTILLA_WARNINGS})
  target_link_libraries(${program} PRIVATE server ${allocator})
endforeach()
