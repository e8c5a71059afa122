include(CheckSymbolExists)
include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)

pkg_check_modules(rpc_loop REQUIRED IMPORTED_TARGET GLOBAL libuv)
pkg_check_modules(rpc_wire REQUIRED IMPORTED_TARGET GLOBAL libnghttp2 libssl libcrypto zlib)
find_library(HTTP_PARSER http_parser REQUIRED)
find_program(PROTOC protoc REQUIRED)
find_path(GRPC_PROTOS grpc/health/v1/health.proto PATHS /usr/share/grpc-proto REQUIRED)

# Health and reflection. The two versions of reflection are alike on the wire, so v1's C serves both.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(protos grpc/health/v1/health.proto grpc/reflection/v1/reflection.proto)
list(TRANSFORM protos REPLACE "(.+)\\.proto$" "${generated}/\\1.pb-c.c" OUTPUT_VARIABLE sources)
list(TRANSFORM sources REPLACE "\\.c$" ".h" OUTPUT_VARIABLE headers)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${sources} ${headers} ${generated}/builtin.binpb
  COMMAND ${PROTOC} -I${GRPC_PROTOS} --c_out=${generated} ${protos}
  COMMAND ${PROTOC} -I${GRPC_PROTOS} -I${CMAKE_CURRENT_SOURCE_DIR}/proto
          --descriptor_set_out=${generated}/builtin.binpb ${protos}
          grpc/reflection/v1alpha/reflection.proto google/rpc/error_info.proto
  DEPENDS proto/google/rpc/error_info.proto)
add_library(rpc_proto STATIC ${sources})
flotilla_embed(rpc_proto rpc_builtin_descriptor_set ${generated}/builtin.binpb)
target_include_directories(rpc_proto SYSTEM PUBLIC ${generated})
target_link_libraries(rpc_proto PUBLIC PkgConfig::protobuf_c)

flotilla_layer(rpc USES base rpc_proto PkgConfig::rpc_loop HIDES PkgConfig::rpc_wire ${HTTP_PARSER})

# Debian added this function to its 1.52, so the version does not tell.
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::rpc_wire)
check_symbol_exists(nghttp2_option_set_stream_reset_rate_limit nghttp2/nghttp2.h
                    HAVE_RESET_RATE_LIMIT)
if(HAVE_RESET_RATE_LIMIT)
  target_compile_definitions(rpc PRIVATE HAVE_RESET_RATE_LIMIT)
endif()
