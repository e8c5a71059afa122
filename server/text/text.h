/* Stored bytes as text that is safe to show, and tokens as single words. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/quantity.h"

/* One line that loses nothing. Printable UTF-8 stays; the rest becomes \\, \n, \r, \t or \xNN. */
void text_append_escaped(struct buffer *out, struct slice bytes);
char *text_escape(struct slice bytes, struct arena *arena);

void text_append_base64(struct buffer *out, struct slice bytes);
char *text_encode_base64(struct slice bytes, struct arena *arena);
/* Takes only what text_encode_base64() gives. */
bool text_decode_base64(struct slice text, struct arena *arena, struct slice *bytes);

/* In lower case. */
char *text_encode_hex(struct slice bytes, struct arena *arena);

/* Unpadded base64url, which needs no quotes in a shell. */
char *text_encode_token(struct slice token, struct arena *arena);
bool text_decode_token(const char *word, struct arena *arena, struct slice *token);

/* A Unix time, to the second, as in 2031-04-05T06:07:08Z. */
struct quantity_text text_format_time(uint64_t time_ms);
