/* Pairs as JSON Lines: {"key": "a", "value": {"base64": "/w=="}, "ttl_ms": 5000} */
#pragma once

#include "server/cli/pairs/parsing.h"

/* Returns false at the end too, where it sets no failure. */
bool jsonl_take_pair(struct parsing *parsing, struct pair *pair);

void jsonl_write_pair(const struct pair *pair, FILE *out);
