/* A replica's part in a recovery from a lost quorum: it reports, freezes, and then follows.
 *
 * A frozen replica hears and sends nothing, so its log stays as it was reported, also through a
 * restart. It leaves that state in one synced write: into the new lineage, or back into the old if
 * the attempt is called off. The catalog says which, and for the catalog an order does. */
#pragma once

#include "groups/host/replica.h"

/* For a HOST_SURVIVOR that finds no running replica. `group` may be NULL. */
void recovery_report_absence(const struct host *host, const struct group *group,
                             struct buffer *report);

/* Answers a HOST_SURVIVOR, once what it has changed is synced. */
void recovery_serve(struct task *task, uint64_t due_ms);

/* The catalog has a later lineage, of which the replica is a member. Stops it if it cannot follow.
 */
void recovery_follow(struct replica *replica, const Flotilla__Disk__V1__GroupOrigin *origin);

/* For the catalog's leader: repeats the order to follow for survivors that may have missed it.
 * Returns when to call again if nothing happens first. */
uint64_t recovery_remind_survivors(struct replica *replica, const struct raft_status *status);

/* Thaws the replica if the catalog has called its attempt off. */
void recovery_review(struct replica *replica);
