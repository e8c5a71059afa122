/* Protobuf's own mapping to JSON, for the types of field that etcd's API has.
 *
 *   names     as in the .proto file, or lowerCamelCase when read; unknown ones are ignored
 *   zeros     left out, as are empty lists, but for the chosen member of a oneof
 *   bytes     base64; either alphabet when read, padded or not
 *   integers  those of 64 bits are decimal strings; any may be a number or a string when read
 *   enums     by name, or by number */
#pragma once

#include "base/message.h"
#include "groups/common/status.h"
#include "rpc/plain.h"

enum {
    /* Both are checked before the text is parsed, which takes some 200 bytes for each value. */
    CANONICAL_MAX_DEPTH = 100,
    CANONICAL_MAX_VALUES = 100000,
};

void canonical_append_message(struct buffer *out, const ProtobufCMessage *message);

/* In quotes. Bytes that are not UTF-8 become U+FFFD. */
void canonical_append_text(struct buffer *out, const char *text);

/* Reads the object that `text` begins with; blank text is an empty one. Safe on any input. Returns
 * a message in `arena`, or NULL with INVALID_ARGUMENT. */
ProtobufCMessage *canonical_read_message(const ProtobufCMessageDescriptor *type, struct slice text,
                                         struct arena *arena, struct status *status);

/* For an rpc_codec. What does not begin as an object ends at once, for the reader to refuse. */
bool canonical_find_end(struct rpc_scan *scan, struct slice text);
