/* Tells the catalog's leader which groups this loop leads, and their sizes, by changes only. */
#pragma once

#include "flotilla/peer/v1/balance.pb-c.h"
#include "groups/routing/router.h"

struct balance_reporter *balance_reporter_create(struct router *router,
                                                 const struct host_options *options);
/* After host_destroy(). */
void balance_reporter_destroy(struct balance_reporter *reporter);

void balance_reporter_hear_activity(struct balance_reporter *reporter,
                                    const struct host_activity *activity);
void balance_reporter_hold_leader(struct balance_reporter *reporter, uint64_t group_id,
                                  uint64_t until_ms);

/* Unless a report is on its way. Even an empty one finds out whether the balancer is a new one. */
void balance_reporter_send(struct balance_reporter *reporter);

/* A request that takes the question to the balancer. The caller adds the rest. */
struct host_request balance_make_request(const Flotilla__Peer__V1__BalanceQuestion *question,
                                         struct arena *arena);
