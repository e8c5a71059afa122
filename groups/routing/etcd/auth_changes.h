/* Carries out a call of etcd's Auth service that changes users or roles.
 *
 *   1. The catalog judges and commits it.
 *   2. Every live node applies it.
 *   3. The tenant's shard raises its floor: see etcd_get_rights_mark().
 *
 * So once it is answered, even a node that is cut off from the catalog cannot use a right that it
 * has withdrawn. A refusal takes all three steps too, since it may answer the repeat of a call
 * whose first attempt stopped halfway. */
#pragma once

#include "groups/machines/catalog/catalog_etcd_auth.h"
#include "groups/routing/etcd/call.h"

/* An edit with no more than that, in the call's arena. NULL if the call was refused. */
EtcdAuthCommand *etcd_auth_begin_change(struct etcd_call *call, Flotilla__Disk__V1__EtcdEdit edit,
                                        char *user, char *role);

/* Each ends the call, with a response that has only a header. */
void etcd_auth_commit_change(struct etcd_call *call, EtcdAuthCommand *command);
void etcd_auth_commit_with_password(struct etcd_call *call, EtcdAuthCommand *command,
                                    const char *password);
