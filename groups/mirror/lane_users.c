/* An etcd tenant's own users and roles. The feed does not have them, since any reader may follow
 * it. They are read from the first block of a backup, which takes an administrator. */
#include "base/message_heap.h"
#include "flotilla/v1/backup.pb-c.h"
#include "groups/mirror/lane.h"

enum { SURVEYS_PER_LOOK = 5 };

void lane_users_reset(struct lane *lane)
{
    message_free(lane->users.unsent);
    lane->users = (struct lane_users){.was_denied = lane->users.was_denied};
}

struct copier_call lane_users_ask(const struct lane *lane, struct arena *arena)
{
    Flotilla__V1__ReadBackupRequest *request =
        message_create(&flotilla__v1__read_backup_request__descriptor, arena);
    request->kind = FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE;
    request->name = lane->name;
    request->max_bytes = 1;
    return (struct copier_call){COPIER_READ_BACKUP, &request->base};
}

/* NULL if the name is another keyspace's by now, which the feed will show too. */
static const Flotilla__V1__EtcdAuth *find_users(const struct lane *lane,
                                                const Flotilla__V1__ReadBackupResponse *response)
{
    if (response->n_blocks == 0 ||
        response->blocks[0]->body_case != FLOTILLA__V1__BACKUP_BLOCK__BODY_SOURCE) {
        return NULL;
    }
    const Flotilla__V1__BackupSource *source = response->blocks[0]->source;
    return slice_equal(slice_from_field(source->identity),
                       slice_from_field(lane->original->identity))
               ? source->etcd_auth
               : NULL;
}

static void keep(struct lane *lane, const Flotilla__V1__EtcdAuth *found)
{
    struct lane_users *users = &lane->users;
    if (found == NULL || (found->revision == users->revision && found->enabled == users->enabled &&
                          found->closed == users->closed)) {
        return;
    }
    users->revision = found->revision;
    users->enabled = found->enabled;
    users->closed = found->closed;
    message_free(users->unsent);
    users->unsent = message_clone(&found->base);
    lane->update_due_ms = 0;
}

void lane_users_take(struct lane *lane, const struct status *status, const void *response)
{
    static const struct status denial = {
        REASON_PERMISSION_DENIED,
        "only an administrator of the original's cluster can copy its etcd users and roles, and "
        "a mirror that never had them serves no etcd client"};
    const struct copier_options *options = &lane->commons->options;
    struct lane_users *users = &lane->users;
    bool is_denied = status->reason == REASON_PERMISSION_DENIED;
    if (status_is_ok(status)) {
        keep(lane, find_users(lane, response));
    } else if (!is_denied || !users->was_denied) {
        options->tell(options->context, COPIER_RETRIES, lane->name, is_denied ? &denial : status);
    }
    bool has_verdict = status_is_ok(status) || is_denied;
    users->was_denied = has_verdict ? is_denied : users->was_denied;
    users->has_looked |= has_verdict;
    users->due_ms =
        lane_get_now_ms(lane) + options->survey_interval_ms * (has_verdict ? SURVEYS_PER_LOOK : 1);
}
