/* Fills a message from JSON in the form of server/json/message_json.h. Safe on any input. */
#pragma once

#include <jansson.h>

#include "base/message.h"
#include "groups/common/status.h"

/* Every string may also stand for a number or a truth value, and one item for a list, since a URL
 * has nothing else. Returns a message in `arena`, or NULL with INVALID_ARGUMENT. */
ProtobufCMessage *request_json_read(const ProtobufCMessageDescriptor *type, json_t *object,
                                    struct arena *arena, struct status *status);
