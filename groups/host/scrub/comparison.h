/* Has every replica of a group examine itself at one index, judges them, and tells the catalog.
 *
 * The replicas of an idle group are at one index already, so it gets no entry and stays quiet. Any
 * other gets a hash entry. Only that needs the leader, so a comparison outlasts its leadership. */
#pragma once

#include "groups/host/scrub/exchange.h"

/* The replica leads, and its loop has no comparison. Calls scrub_go_on() when it ends. */
void comparison_begin(struct replica *replica);

void comparison_take_report(struct replica *replica, uint64_t from_node_id,
                            const scrub_message *message);

/* Does nothing unless this replica runs one. */
void comparison_stop(struct replica *replica);
