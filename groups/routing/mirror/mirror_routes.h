/* The methods of flotilla.v1.Mirror. Each takes its Request and finishes with its Response. */
#pragma once

#include "flotilla/v1/mirror.pb-c.h"
#include "groups/routing/router.h"

route_handler route_mirror_list_sources;
route_handler route_mirror_open;
route_handler route_mirror_update;
route_handler route_mirror_copy_records;
route_handler route_mirror_copy_changes;
route_handler route_mirror_promote;
