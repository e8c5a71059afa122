/* What the sides of a scrub have in common: its messages, and how long they wait for each other. */
#pragma once

#include "flotilla/peer/v1/scrub.pb-c.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"

typedef Flotilla__Peer__V1__ScrubMessage scrub_message;
typedef Flotilla__Peer__V1__ScrubMessage__Report scrub_report;

#define SCRUB_BODY(name) FLOTILLA__PEER__V1__SCRUB_MESSAGE__BODY_##name

/* With no body yet. */
scrub_message exchange_address(uint64_t replica_id, uint64_t round);

/* To the group's replica on any node. One for this node arrives later too, not within the call. */
void exchange_post(const struct replica *from, uint64_t node_id, const scrub_message *message);

/* Between the repeats of a question. */
static inline uint64_t exchange_get_repeat_ms(const struct host *host)
{
    return host->tuning->timing.election_min_ms / 2;
}

/* After this long without a word, the other side is given up. */
static inline uint64_t exchange_get_patience_ms(const struct host *host)
{
    return 2 * host->tuning->timing.election_max_ms;
}
