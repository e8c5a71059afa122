/* Turns what is known of a keyspace's shards, merged ones too, into their claims: see tiling.h. */
#pragma once

#include "flotilla/v1/recovery.pb-c.h"
#include "groups/routing/recovery/examination.h"
#include "groups/routing/recovery/tiling.h"

/* A keyspace's groups follow each other by name. NULL after the last. */
const struct directory_group *claims_first_group(const struct directory *directory,
                                                 const struct directory_keyspace *keyspace);
const struct directory_group *claims_next_group(const struct directory *directory,
                                                const struct directory_group *group);

/* Has the inquiry fill in the subject's shape. `hold_id` is zero unless `kind` is HOST_WRITE. */
void claims_ask_shape(struct route_call *call, struct inquiry *inquiry, struct subject *subject,
                      enum host_request_kind kind, uint64_t hold_id);

/* Only one that has no survivor can be gone: when none of its nodes can come back. */
bool claims_is_gone(const struct directory *directory, const struct subject *subject);

/* One for each subject, in the call's arena. In a forecast every group without a quorum counts as
 * recovered or given up, and with `catalog_lost` the catalog too. */
struct claims_outlook {
    bool forecast;
    bool catalog_lost;
};
struct claim *claims_gather(struct route_call *call, const struct directory_keyspace *keyspace,
                            const struct subject *subjects, size_t count,
                            struct claims_outlook outlook);

/* Whether keys may have passed on in a way that neither their winner nor the catalog shows: in a
 * reshaping that the catalog has lost, or through a merged shard that has no survivor. */
bool claims_leave_holders_in_doubt(const struct directory_keyspace *keyspace,
                                   const struct claim *claims, size_t count);

/* Adds a copy to a list that has room for it. */
void claims_add_gap(struct route_call *call, Flotilla__V1__RangeGap **gaps, size_t *count,
                    struct key_span range);
void claims_sort_gaps(Flotilla__V1__RangeGap **gaps, size_t count);
