/* Unpacks messages that come from outside. */
#pragma once

#include "base/fields.h"
#include "base/message.h"
#include "rpc/status.h"

enum { FIELDS_MAX_DEPTH = 32 };

/* Unpacks outside input, after checking what protobuf-c does not: the depth, and that strings are
 * UTF-8 without NUL. Returns NULL and fills `error`, whose message may be in `arena`. */
void *rpc_fields_unpack_checked(const ProtobufCMessageDescriptor *type, struct slice bytes,
                                struct arena *arena, struct rpc_status *error);
