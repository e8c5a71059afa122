/* One loop's way to one other node: a link for control and append, and while that is up, another
 * for bulk. On the first loop it also acts on what the node says when it refuses. */
#pragma once

#include "server/peers/link.h"

struct neighbour {
    struct contact contact;
    /* Its latest refusal, if the catalog pins the key that gave it; else success. */
    struct status verdict;
    uint64_t verdict_since_ms; /* When it first gave that reason, */
    uint64_t verdict_ms;       /* and when it last did. */
    bool is_listed;            /* For the owner's use, like the next. */
    UT_hash_handle hh;

    struct peers *peers;
    struct link *main_link;
    struct link *bulk_link;
    bool is_up;
    struct peer_call *introduction;
    uint64_t quiet_until_ms;
    enum reason reported_reason; /* Success unless the operator was last told that it is down. */
};

struct neighbour *neighbour_open(struct peers *peers, const struct contact *contact);
void neighbour_close(struct neighbour *neighbour);

/* See link.h. */
bool neighbour_send(struct neighbour *neighbour, enum peer_lane lane, struct slice frame);
void neighbour_review(struct neighbour *neighbour, const struct contact *contact);
uint64_t neighbour_renew(struct neighbour *neighbour, uint64_t generation);
