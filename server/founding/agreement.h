/* Reads a packed flotilla.peer.v1.Agreement: who founded the cluster, and under which ids. */
#pragma once

#include "groups/routing/router.h"

/* What `founding` points to is in `arena`. False if the bytes are malformed. */
bool agreement_decode(struct slice agreement, struct arena *arena, struct founding *founding);

/* Zero if no founder has both this name and this incarnation. */
uint64_t agreement_find_node_id(const struct founding *founding, const char *name,
                                uint64_t incarnation);
