# Compiles a file's bytes into a target.

if(CMAKE_SCRIPT_MODE_FILE)
  file(READ ${INPUT} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  file(WRITE ${OUTPUT}
       "#include <stddef.h>\n"
       "const unsigned char ${SYMBOL}[] = {${bytes}0};\n"
       "const size_t ${SYMBOL}_size = sizeof ${SYMBOL} - 1;\n")
  return()
endif()

# flotilla_embed(<target> <symbol> <file>)
#
# Defines `const unsigned char <symbol>[]`, followed by a NUL, and `const size_t <symbol>_size`.
# A generated file must be made in this folder or by a target that <target> depends on.
function(flotilla_embed target symbol file)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
  add_custom_command(
    OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} -DINPUT=${file} -DOUTPUT=${source} -DSYMBOL=${symbol}
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${file} ${CMAKE_CURRENT_FUNCTION_LIST_FILE})
  target_sources(${target} PRIVATE ${source})
endfunction()
