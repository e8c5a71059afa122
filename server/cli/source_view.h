/* What `group status` and `keyspace show` print of a source. */
#pragma once

#include "flotilla/v1/admin.pb-c.h"
#include "server/cli/table.h"

/* Whole rows of names and values; none for NULL. */
void source_view_add(struct table *table, const Flotilla__V1__Source *source);
