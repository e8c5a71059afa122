/* How the cluster's own users log in through etcd's API: by Authenticate, by the token that it
 * gives, by a bearer token of theirs, or by a certificate. */
#pragma once

#include "groups/routing/etcd/call.h"
#include "groups/routing/etcd/choice.h"

/* NULL unless the call is an Authenticate. */
const Etcdserverpb__AuthenticateRequest *etcd_get_authentication(const struct etcd_call *call);

/* What the call shows that may be such a user's, for the next function. NULL for nothing. */
const struct login *etcd_find_cluster_login(const struct etcd_call *call,
                                            const struct etcd_choice *choice);

/* Like guard_identify(), and also knows the tokens that Authenticate gives. */
void etcd_identify_cluster_user(struct etcd_call *call);

/* Answers the Authenticate of such a user, whose password was right. */
void etcd_welcome_cluster_user(struct etcd_call *call);
