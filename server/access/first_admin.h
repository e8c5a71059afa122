/* The credentials that a new cluster's user `admin` gets from --admin-password-file and
 * --admin-token-file. */
#pragma once

#include "groups/machines/catalog/catalog_access.h"
#include "server/config/settings.h"

/* With none, a cluster is founded without authentication. */
struct first_admin {
    StoredCredential *credentials[2];
    size_t count;
};

/* Blocks. The hashes are in `arena`, and nothing else is kept. */
bool first_admin_load(struct first_admin *admin, const struct settings *settings,
                      struct arena *arena, struct refusal *refusal);
