/* What a leader's status says of its group's health. */
#pragma once

#include "flotilla/peer/v1/control.pb-c.h"
#include "flotilla/v1/admin.pb-c.h"
#include "groups/routing/directory.h"

/* Without a leader, the other two are unknown, and false. */
struct group_health {
    bool lacks_leader;
    bool is_under_replicated;
    bool is_lagging;
};

/* `status` is NULL, or a follower's, if no leader answered. */
struct group_health admin_judge_health(const struct directory_group *group,
                                       const Flotilla__Peer__V1__ReplicaStatus *status);

/* The worst that holds. */
Flotilla__V1__Health admin_view_health(struct group_health health);
