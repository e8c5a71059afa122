/* What the loops tell others about founding and joining, as posted by the thread that does them. */
#pragma once

#include "flotilla/disk/v1/catalog.pb-c.h"
#include "groups/common/status.h"
#include "storage/stamp.h"

struct bulletin *bulletin_create(void);
void bulletin_destroy(struct bulletin *bulletin);

/* For peers: what the stamp says before it has an admission, and afterwards. The second also ends
 * the wait. */
void bulletin_post_founder(struct bulletin *bulletin, const Flotilla__Disk__V1__CatalogNode *self,
                           const struct stamp *stamp);
void bulletin_post_member(struct bulletin *bulletin, uint64_t cluster_id);

/* A packed flotilla.peer.v1.GreetResponse. */
void bulletin_copy_greeting(struct bulletin *bulletin, struct buffer *greeting);

/* For clients: what the node waits for. It holds no address. */
void bulletin_post_wait(struct bulletin *bulletin, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The answer to a call that comes before the node serves. */
void bulletin_explain_wait(struct bulletin *bulletin, struct status *status);
