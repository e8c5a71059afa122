# Generates C for every .proto here, and the descriptor set of the public API for reflection.
find_program(PROTOC protoc REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
file(GLOB_RECURSE protos CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.proto)

foreach(proto ${protos})
  string(REGEX REPLACE "\\.proto$" ".pb-c" stem ${generated}/${proto})
  add_custom_command(
    OUTPUT ${stem}.c ${stem}.h
    COMMAND ${PROTOC} --c_out=${generated} ${proto}
    DEPENDS ${proto}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  list(APPEND sources ${stem}.c)
endforeach()

list(FILTER protos INCLUDE REGEX "^flotilla/v1/")
add_custom_command(
  OUTPUT ${generated}/flotilla.binpb
  COMMAND ${PROTOC} --include_imports --descriptor_set_out=${generated}/flotilla.binpb ${protos}
  DEPENDS ${protos}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

add_library(proto STATIC ${sources} ${generated}/flotilla.binpb)
target_include_directories(proto SYSTEM PUBLIC ${generated})
target_link_libraries(proto PUBLIC PkgConfig::protobuf_c)
