# flotilla_embed_dashboard(<target> <folder>): defines the table of server/http/dashboard.h.
function(flotilla_embed_dashboard target folder)
  set(type.css "text/css; charset=utf-8")
  set(type.html "text/html; charset=utf-8")
  set(type.js "text/javascript; charset=utf-8")
  set(type.svg "image/svg+xml")
  file(GLOB names CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*)
  list(FILTER names INCLUDE REGEX "\\.(css|html|js|svg)$")
  foreach(name ${names})
    string(MAKE_C_IDENTIFIER dashboard_${name} symbol)
    get_filename_component(extension ${name} LAST_EXT)
    flotilla_embed(${target} ${symbol} ${folder}/${name})
    string(APPEND declarations
           "extern const unsigned char ${symbol}[];\nextern const size_t ${symbol}_size;\n")
    string(APPEND rows "    {\"/${name}\", \"${type${extension}}\", ${symbol}, &${symbol}_size},\n")
  endforeach()
  file(CONFIGURE OUTPUT dashboard_files.c CONTENT [[
#include "server/http/dashboard.h"
${declarations}const struct dashboard_file dashboard_files[] = {
${rows}    {0},
};
]])
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/dashboard_files.c)
endfunction()
