/* What each command does to the catalog. */
#pragma once

#include "groups/machines/catalog/catalog_store.h"

/* A refused command changes nothing. Defaults are filled into the command's spec. */
bool catalog_run_command(struct catalog_store *store, Flotilla__Disk__V1__CatalogCommand *command,
                         Flotilla__Disk__V1__CatalogResult *result, struct status *status);
