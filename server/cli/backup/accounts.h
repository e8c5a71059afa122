/* Gives a cluster the users and roles of a backup. */
#pragma once

#include "groups/backup/outline.h"
#include "server/cli/client.h"

/* Adds those whose names are free, and counts the users among them. It changes none that exists, so
 * it can be repeated, and the caller keeps its credential. */
bool accounts_restore(struct client *client, const struct backup_outline *outline,
                      size_t *user_count, struct failure *failure);

/* For a client without a credential, which can make no further call. */
bool accounts_enforce(struct client *client, struct failure *failure);
