# Every fuzz target is in one program. Any compiler checks the sources; linking needs libFuzzer.
include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(protoc ${PROTOC} -I${PROJECT_SOURCE_DIR}/proto -I${CMAKE_CURRENT_SOURCE_DIR})
file(GLOB api ${PROJECT_SOURCE_DIR}/proto/flotilla/v1/*.proto
     ${PROJECT_SOURCE_DIR}/proto/flotilla/disk/v1/*.proto)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/input.pb-c.c ${generated}/input.pb-c.h ${generated}/samples.binpb
  COMMAND ${protoc} --c_out=${generated} input.proto
  COMMAND ${protoc} --encode=fuzz.Samples input.proto
          < ${CMAKE_CURRENT_SOURCE_DIR}/samples.txtpb > ${generated}/samples.binpb
  DEPENDS input.proto samples.txtpb ${api})
add_library(fuzz_input STATIC ${generated}/input.pb-c.c)
flotilla_embed(fuzz_input fuzz_samples ${generated}/samples.binpb)
target_include_directories(fuzz_input SYSTEM PUBLIC ${generated})
target_link_libraries(fuzz_input PUBLIC proto)

file(GLOB sources CONFIGURE_DEPENDS *.c targets/*.c)
add_library(fuzz_targets OBJECT ${sources} ../unit/backup/sample_backup.c)
target_link_libraries(fuzz_targets PUBLIC fuzz_input routing rpc test_support)

if(FLOTILLA_SANITIZE MATCHES "fuzzer-no-link")
  # These few files spare the build all the rest of the server.
  set(server ${PROJECT_SOURCE_DIR}/server)
  file(GLOB parsers CONFIGURE_DEPENDS ${server}/cli/pairs/*.c ${server}/json/*.c ${server}/text/*.c)
  add_executable(flotilla_fuzz $<TARGET_OBJECTS:fuzz_targets> ${parsers} ${server}/cli/failure.c
                               ${server}/etcd/json_codec.c)
  target_link_libraries(flotilla_fuzz PkgConfig::server_libraries ${CSV})
  target_link_libraries(flotilla_fuzz fuzz_input routing rpc test_support -fsanitize=fuzzer
                        -Wl,--wrap=malloc,--wrap=calloc,--wrap=reallocarray
                        -Wl,--wrap=vasprintf,--wrap=free
                        -Wl,--wrap=protobuf_c_message_unpack,--wrap=protobuf_c_message_free_unpacked)
  set_target_properties(flotilla_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
