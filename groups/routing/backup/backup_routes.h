/* The methods of flotilla.v1.Backup. Each takes its Request and finishes with its Response. */
#pragma once

#include "flotilla/v1/backup.pb-c.h"
#include "groups/routing/router.h"

route_handler route_backup_list_sources;
route_handler route_backup_read;
route_handler route_backup_record;

route_handler route_restore_begin;
route_handler route_restore_leases;
route_handler route_restore_prepare;
route_handler route_restore_finish;
