/* What the readers of both formats work with. */
#pragma once

#include "base/arena.h"
#include "server/cli/pairs/lines.h"
#include "server/cli/pairs/pair.h"

struct parsing {
    struct lines lines;
    bool ignores_unknown; /* Fields and columns. */
    uint64_t pair_line;   /* Where the pair being read starts. */
    struct arena arena;   /* Of that pair. */
    struct buffer remark; /* A guess that the user should know of. The caller clears it. */
};

#define PARSING_REFUSE(parsing, ...) \
    lines_refuse(&(parsing)->lines, (parsing)->pair_line, __VA_ARGS__)

/* Whether it is this name, whatever its case and the spaces around it. */
bool parsing_is_name(struct slice text, const char *name);

/* Fails unless such fields are ignored. `what` is "field" or "column". */
bool parsing_pass_unknown(struct parsing *parsing, const char *what, struct slice name);

bool parsing_decode_base64(struct parsing *parsing, const char *field, struct slice *bytes);

/* Empty text is no time to live. */
bool parsing_decode_ttl(struct parsing *parsing, struct slice text, uint64_t *ttl_ms);
