/* Any protobuf message as JSON, driven by its descriptor.
 *
 *   names     as in the .proto file; every field appears, except the unset members of a oneof
 *   messages  an object, or null if absent
 *   bytes     a string if they are UTF-8, else {"base64": "..."}; a token is its one word,
 *             and a hash or an identity is hex
 *   integers  a number, or a decimal string beyond 2^53, where JSON readers begin to round
 *   fixed64   16 hex digits: it holds random identifiers, not quantities
 *   enums     lower case, without the type's prefix: ROLE_LEADER is "leader"
 *
 * The caller owns each json_t that is returned. */
#pragma once

#include <jansson.h>

#include "base/message.h"

json_t *message_json_build(const ProtobufCMessage *message);
json_t *message_json_build_bytes(struct slice bytes);
json_t *message_json_build_unsigned(uint64_t value);

/* A number that this release does not know is named by its digits. */
char *message_json_name_enum(const ProtobufCEnumDescriptor *type, int value, struct arena *arena);
