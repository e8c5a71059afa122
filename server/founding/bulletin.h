/* What the loops tell others about founding, as posted by the thread that carries it out. */
#pragma once

#include "base/buffer.h"
#include "groups/common/status.h"

struct bulletin *bulletin_create(void);
void bulletin_destroy(struct bulletin *bulletin);

/* For peers: a packed flotilla.peer.v1.Greeting. */
void bulletin_post_greeting(struct bulletin *bulletin, struct slice greeting);
void bulletin_copy_greeting(struct bulletin *bulletin, struct buffer *greeting);

/* For clients: the names of the founders that are awaited, or "". */
void bulletin_post_missing(struct bulletin *bulletin, const char *names);

/* The answer to a call that comes before the node serves. */
void bulletin_explain_wait(struct bulletin *bulletin, struct status *status);
