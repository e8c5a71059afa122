/* The encodings of gRPC's header values. All are safe on any input. */
#pragma once

#include "base/buffer.h"

#define TEXT(literal) slice_make(literal, sizeof(literal) - 1)

/* UTF-8 without NUL. */
bool rpc_text_is_valid(struct slice text);

/* Appends at most `max_bytes` of valid UTF-8, with U+FFFD in place of each bad byte. */
void rpc_text_append_repaired(struct buffer *out, struct slice text, size_t max_bytes);

/* grpc-message. Decoding keeps a malformed escape as it is. */
void rpc_text_append_percent_encoded(struct buffer *out, struct slice text);
void rpc_text_append_percent_decoded(struct buffer *out, struct slice text);

/* Binary metadata: written without padding, read with or without. */
bool rpc_text_is_binary_key(struct slice key);
void rpc_text_append_base64(struct buffer *out, struct slice bytes);
bool rpc_text_append_base64_decoded(struct buffer *out, struct slice text);

/* One to eight digits. */
bool rpc_text_parse_number(struct slice text, uint64_t *number);

/* grpc-timeout, rounded up to milliseconds. */
enum { TEXT_TIMEOUT_BYTES = 10 };
bool rpc_text_parse_timeout(struct slice text, uint64_t *timeout_ms);
struct slice rpc_text_format_timeout(uint64_t timeout_ms, char out[TEXT_TIMEOUT_BYTES]);

/* Whether a content-type means gRPC with protobuf messages. */
bool rpc_text_is_grpc_content_type(struct slice text);
