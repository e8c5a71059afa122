/* Keeps track of who leads one group, from any node and without waking the group.
 *
 * Only a replica's own word makes it the leader. The tracker holds a long poll on that replica, and
 * when it loses the lead or falls silent, asks the members in turn and follows their hints. */
#pragma once

#include "groups/routing/router.h"

struct leader_tracker {
    /* The owner fills these. It hears only from a turn of the host. */
    struct router *router;
    uint64_t group_id;
    /* After the first outcome and after each change, the group's deletion included. */
    void (*on_change)(struct leader_tracker *tracker);
    /* The last call: after a deletion, after `stopping` is set, or when the host closes. */
    void (*on_end)(struct leader_tracker *tracker);
    bool stopping;

    /* What it knows. */
    bool has_outcome;
    uint64_t leader_node_id; /* Zero if none is in reach. */
    uint64_t term;           /* Of the last leader that it knew. */
    bool deleted;

    /* Its own. */
    uint64_t asked_node_id;
    size_t turn;      /* Among the members. */
    bool was_waiting; /* The question was a long poll. */
};

void leader_tracker_start(struct leader_tracker *tracker);
