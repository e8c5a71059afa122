/* The methods of flotilla.v1.Backup. */
#include "groups/routing/backup/backup_routes.h"
#include "server/services/gateway.h"

static const struct route routes[] = {
    {"/flotilla.v1.Backup/ListBackupSources",
     &flotilla__v1__list_backup_sources_request__descriptor, route_backup_list_sources,
     ROUTE_READS},
    {"/flotilla.v1.Backup/ReadBackup", &flotilla__v1__read_backup_request__descriptor,
     route_backup_read, ROUTE_READS},
    {"/flotilla.v1.Backup/RecordBackup", &flotilla__v1__record_backup_request__descriptor,
     route_backup_record, ROUTE_WRITES},
    {"/flotilla.v1.Backup/BeginRestore", &flotilla__v1__begin_restore_request__descriptor,
     route_restore_begin, ROUTE_WRITES},
    {"/flotilla.v1.Backup/RestoreLeases", &flotilla__v1__restore_leases_request__descriptor,
     route_restore_leases, ROUTE_WRITES},
    {"/flotilla.v1.Backup/PrepareRestore", &flotilla__v1__prepare_restore_request__descriptor,
     route_restore_prepare, ROUTE_WRITES},
    {"/flotilla.v1.Backup/FinishRestore", &flotilla__v1__finish_restore_request__descriptor,
     route_restore_finish, ROUTE_WRITES},
};

void backup_service_add(struct gateway *gateway)
{
    gateway_add_routes(gateway, routes, COUNT_OF(routes));
}
