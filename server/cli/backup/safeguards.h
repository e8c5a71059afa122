/* Gives a cluster the tenants' quotas, the witnesses and the selectors of a backup. Each function
 * changes none that the cluster has, so it can be repeated, and counts those that it adds. */
#pragma once

#include "flotilla/v1/backup.pb-c.h"
#include "server/cli/client.h"

/* A keyspace that does not exist takes no quota, so call this once the data has its names. */
bool safeguards_restore_tenants(struct client *client, const Flotilla__V1__BackupHeader *header,
                                size_t *count, struct failure *failure);

bool safeguards_restore_witnesses(struct client *client, const Flotilla__V1__BackupHeader *header,
                                  size_t *count, struct failure *failure);

/* For a keyspace that has none. It leaves out, with a remark, one that another keyspace has or
 * whose user is missing. */
bool safeguards_restore_selectors(struct client *client, const char *keyspace,
                                  const Flotilla__V1__EtcdSelectors *selectors, size_t *count,
                                  struct failure *failure);

/* Takes NULL. */
size_t safeguards_count_selectors(const Flotilla__V1__EtcdSelectors *selectors);
