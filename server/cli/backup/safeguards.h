/* Gives a cluster the tenants' quotas and the witnesses of a backup. Each function changes none
 * that the cluster has, so it can be repeated, and counts those that it adds. */
#pragma once

#include "flotilla/v1/backup.pb-c.h"
#include "server/cli/client.h"

/* A keyspace that does not exist takes no quota, so call this once the data has its names. */
bool safeguards_restore_tenants(struct client *client, const Flotilla__V1__BackupHeader *header,
                                size_t *count, struct failure *failure);

bool safeguards_restore_witnesses(struct client *client, const Flotilla__V1__BackupHeader *header,
                                  size_t *count, struct failure *failure);
