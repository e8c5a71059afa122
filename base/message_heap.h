/* Messages that are kept for long, one by one, where an arena for each would be mostly empty. */
#pragma once

#include "base/message.h"

/* A deep copy. */
void *message_clone(const ProtobufCMessage *message);

/* Takes what message_clone() gave, or NULL. */
void message_free(void *message);
