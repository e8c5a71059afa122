/* What a visitor may do inside its tenant, by this loop's copy of the catalog. Nothing here waits.
 * A check that fails has filled `status` with the error that etcd gives. */
#pragma once

#include "groups/machines/catalog/catalog_access.h"
#include "groups/routing/etcd/call.h"

/* `right` is RIGHT_READ or RIGHT_WRITE. The span is as in a request: see etcd_read_span(). */
bool etcd_permits_keys(const struct router *router, const struct etcd_visitor *visitor,
                       enum right right, ProtobufCBinaryData key, ProtobufCBinaryData range_end,
                       struct status *status);

/* For what any user may do. */
bool etcd_permits_user(const struct router *router, const struct etcd_visitor *visitor,
                       struct status *status);

/* For a call about leases. A user of the cluster needs `right` as in the native API: on some keys,
 * or on all of them if it chooses a new lease's id. */
bool etcd_permits_leases(const struct router *router, const struct etcd_visitor *visitor,
                         enum right right, bool chooses_id, struct status *status);

/* For what takes the role `root`. */
bool etcd_permits_administration(const struct router *router, const struct etcd_visitor *visitor,
                                 struct status *status);

/* The keys on which a visitor has the right, for KvRequest.lease_bounds. NULL stands for all. */
KvSpanSet *etcd_list_permitted_keys(const struct router *router, const struct etcd_visitor *visitor,
                                    enum right right, struct arena *arena);
