/* The table of methods, and the signals' flag. */
#include "server/cli/backup/caller.h"

#include <signal.h>

#include "base/macros.h"

enum { PATIENT_TIMEOUT_MS = 30 * 1000 };

#define METHOD(path, response, call_effect)                                     \
    {                                                                           \
        "/flotilla.v1." path, &flotilla__v1__##response##_response__descriptor, \
            .effect = (call_effect)                                             \
    }

static const struct method methods[] = {
    [BACKUP_LIST_SOURCES] = METHOD("Backup/ListBackupSources", list_backup_sources, CALL_READS),
    [BACKUP_LIST_USERS] = METHOD("Admin/ListUsers", list_users, CALL_READS),
    [BACKUP_LIST_ROLES] = METHOD("Admin/ListRoles", list_roles, CALL_READS),
    [BACKUP_READ] = METHOD("Backup/ReadBackup", read_backup, CALL_READS),
    [BACKUP_RECORD] = METHOD("Backup/RecordBackup", record_backup, CALL_WRITES_REPEATABLY),
    [BACKUP_BEGIN_RESTORE] = METHOD("Backup/BeginRestore", begin_restore, CALL_WRITES_REPEATABLY),
    [BACKUP_COPY_CHANGES] = METHOD("Mirror/CopyChanges", copy_changes, CALL_WRITES_REPEATABLY),
    [BACKUP_COPY_RECORDS] = METHOD("Mirror/CopyRecords", copy_records, CALL_WRITES_REPEATABLY),
    [BACKUP_RESTORE_LEASES] =
        METHOD("Backup/RestoreLeases", restore_leases, CALL_WRITES_REPEATABLY),
    [BACKUP_PREPARE_RESTORE] =
        METHOD("Backup/PrepareRestore", prepare_restore, CALL_WRITES_REPEATABLY),
    [BACKUP_FINISH_RESTORE] =
        METHOD("Backup/FinishRestore", finish_restore, CALL_WRITES_REPEATABLY),
};

static volatile sig_atomic_t is_interrupted;

static void note_signal(int number)
{
    (void)number;
    is_interrupted = true;
}

void caller_begin(struct cli *cli)
{
    if (!cli_was_given(cli, "timeout")) {
        cli->common.timeout_ms = cli->client.timeout_ms = PATIENT_TIMEOUT_MS;
    }
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;
        /* As under nohup. */
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
            action = (struct sigaction){.sa_handler = note_signal, .sa_flags = (int)SA_RESETHAND};
            sigaction(numbers[i], &action, NULL);
        }
    }
}

bool caller_check_running(struct failure *failure)
{
    return !is_interrupted || failure_set(failure, "INTERRUPTED", "stopped by a signal");
}

const void *caller_call(struct client *client, const struct backup_call *call, struct arena *arena,
                        struct failure *failure)
{
    return client_call(client, &methods[call->method], call->request, arena, failure);
}

bool caller_fail(struct failure *failure, const struct status *status)
{
    return failure_set(failure, reason_get_name(status->reason), "%s", status->message);
}
