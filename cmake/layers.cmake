# Makes a folder a library whose headers only its dependants can include.

set(FLOTILLA_WARNINGS
    -Wall -Wextra -Werror -Wconversion -Wsign-conversion -Wshadow -Wformat=2 -Wvla
    -Wstrict-prototypes -Wmissing-prototypes -Wundef)

# flotilla_layer(<target> [USES <public dependency>...] [HIDES <private dependency>...])
#
# The source root is on no include path. Each layer exports a directory that holds one link, to its
# own folder, so an include against the direction of USES does not compile.
function(flotilla_layer target)
  cmake_parse_arguments(LAYER "" "" "USES;HIDES" ${ARGN})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(exported ${PROJECT_BINARY_DIR}/include/${target})
  get_filename_component(parent ${exported}/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${exported}/${folder} SYMBOLIC)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS *.h CMakeLists.txt)
  add_library(${target} STATIC ${sources} ${headers})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
  target_include_directories(${target} PUBLIC ${exported})
  target_compile_options(${target} PRIVATE ${FLOTILLA_WARNINGS})
  target_link_libraries(${target} PUBLIC ${LAYER_USES} PRIVATE ${LAYER_HIDES})
endfunction()
