/* Pairs as CSV. A cell means just what it holds, unless its row names an encoding for it:
 *
 *   key,value,ttl_ms,key_encoding,value_encoding
 *   sum,'=1+1,,,apostrophe
 *   photo,/9j/4A==,5000,,base64
 *
 * So an apostrophe in a file from elsewhere is never taken for ours. */
#pragma once

#include "server/cli/pairs/parsing.h"

#define CSV_KEY_ENCODING "key_encoding"
#define CSV_VALUE_ENCODING "value_encoding"
#define CSV_APOSTROPHE "apostrophe"
#define CSV_BASE64 "base64"

/* `parsing` outlives the reader. */
struct csv_reader *csv_reader_create(struct parsing *parsing);
void csv_reader_destroy(struct csv_reader *reader); /* Takes NULL. */

/* Returns false at the end too, where it sets no failure. */
bool csv_reader_take_pair(struct csv_reader *reader, struct pair *pair);

void csv_write_header(FILE *out);
void csv_write_pair(const struct pair *pair, FILE *out);
