/* One row for each type of request. A list passes with any right, and its handler filters it. */
#include "groups/routing/access/rules.h"

#include "base/message_field.h"
#include "flotilla/v1/kv.pb-c.h"
#include "flotilla/v1/mirror.pb-c.h"
#include "groups/common/limits.h"
#include "groups/routing/access/access.h"
#include "groups/routing/route_call.h"

/* A request while it is judged. */
struct trial {
    const struct route_call *call;
    const void *request;
    enum right right; /* Of its rule. */
    struct status *status;
};

static bool need(const struct trial *trial, enum right right, struct resource resource)
{
    return access_check(trial->call->router, trial->call->caller, right, resource, trial->status);
}

static const void *find_field(const struct trial *trial, const char *name)
{
    const ProtobufCFieldDescriptor *field;
    return message_find_field(trial->request, name, &field);
}

static const char *find_text(const struct trial *trial, const char *name)
{
    const char *const *text = find_field(trial, name);
    return text != NULL ? *text : NULL;
}

/* ---- Keys ---- */

static bool need_key(const struct trial *trial, enum right right, const char *keyspace,
                     ProtobufCBinaryData key)
{
    struct resource resource = access_to_keyspace(RESOURCE_KEY, keyspace);
    resource.keys.start = slice_from_field(key);
    return need(trial, right, resource);
}

/* Those that have the prefix and are in the range, which may be NULL. */
static bool need_span(const struct trial *trial, enum right right, const char *keyspace,
                      ProtobufCBinaryData prefix, const Flotilla__V1__KeyRange *range)
{
    struct resource resource = access_to_keyspace(RESOURCE_SPAN, keyspace);
    resource.keys = key_span_of_prefix(slice_from_field(prefix), trial->call->arena);
    if (range != NULL) {
        resource.keys =
            key_span_intersect(resource.keys, (struct key_span){slice_from_field(range->start),
                                                                slice_from_field(range->end)});
    }
    if (key_span_is_empty(resource.keys)) {
        resource.kind = RESOURCE_SOME_KEYS;
    }
    return need(trial, right, resource);
}

static bool judge_put(const struct trial *trial, const char *keyspace,
                      const Flotilla__V1__PutRequest *put)
{
    return need_key(trial, RIGHT_WRITE, keyspace, put->key) &&
           (!put->return_previous || need_key(trial, RIGHT_READ, keyspace, put->key));
}

static bool need_deleted(const struct trial *trial, enum right right, const char *keyspace,
                         const Flotilla__V1__DeleteRequest *deletion)
{
    switch (deletion->target_case) {
    case FLOTILLA__V1__DELETE_REQUEST__TARGET_KEY:
        return need_key(trial, right, keyspace, deletion->key);
    case FLOTILLA__V1__DELETE_REQUEST__TARGET_PREFIX:
        return need_span(trial, right, keyspace, deletion->prefix, NULL);
    case FLOTILLA__V1__DELETE_REQUEST__TARGET_RANGE:
        return need_span(trial, right, keyspace, (ProtobufCBinaryData){0}, deletion->range);
    default:
        return need(trial, right, access_to_keyspace(RESOURCE_KEYSPACE, keyspace));
    }
}

static bool judge_delete(const struct trial *trial, const char *keyspace,
                         const Flotilla__V1__DeleteRequest *deletion)
{
    return need_deleted(trial, RIGHT_WRITE, keyspace, deletion) &&
           (!deletion->return_previous || need_deleted(trial, RIGHT_READ, keyspace, deletion));
}

static bool judge_operation(const struct trial *trial, const char *keyspace,
                            const Flotilla__V1__Operation *operation)
{
    switch (operation->kind_case) {
    case FLOTILLA__V1__OPERATION__KIND_PUT:
        return judge_put(trial, keyspace, operation->put);
    case FLOTILLA__V1__OPERATION__KIND_GET:
        return need_key(trial, RIGHT_READ, keyspace, operation->get->key);
    case FLOTILLA__V1__OPERATION__KIND_DELETE:
        return judge_delete(trial, keyspace, operation->delete_);
    case FLOTILLA__V1__OPERATION__KIND_SCAN:
        return need_span(trial, RIGHT_READ, keyspace, operation->scan->prefix,
                         operation->scan->range);
    case FLOTILLA__V1__OPERATION__KIND__NOT_SET:
        return true;
    default:
        return need(trial, RIGHT_ADMIN, access_to_keyspace(RESOURCE_KEYSPACE, keyspace));
    }
}

/* The handler refuses a longer list, but only after this would have gone through it. */
static bool check_length(const struct trial *trial, size_t count)
{
    return count <= LIMIT_OPERATIONS ||
           status_fail(trial->status, REASON_TOO_LARGE,
                       "the call has a list of %zu, and the limit is %d", count, LIMIT_OPERATIONS);
}

static bool judge_operations(const struct trial *trial, const char *keyspace,
                             Flotilla__V1__Operation *const *operations, size_t count)
{
    bool allowed = check_length(trial, count);
    for (size_t i = 0; allowed && i < count; i++) {
        allowed = judge_operation(trial, keyspace, operations[i]);
    }
    return allowed;
}

static bool on_get(const struct trial *trial)
{
    const Flotilla__V1__GetRequest *get = trial->request;
    return need_key(trial, RIGHT_READ, get->keyspace, get->key);
}

static bool on_put(const struct trial *trial)
{
    const Flotilla__V1__PutRequest *put = trial->request;
    return judge_put(trial, put->keyspace, put);
}

static bool on_delete(const struct trial *trial)
{
    const Flotilla__V1__DeleteRequest *deletion = trial->request;
    return judge_delete(trial, deletion->keyspace, deletion);
}

static bool on_scan(const struct trial *trial)
{
    const Flotilla__V1__ScanRequest *scan = trial->request;
    return need_span(trial, RIGHT_READ, scan->keyspace, scan->prefix, scan->range);
}

static bool on_txn(const struct trial *trial)
{
    const Flotilla__V1__TxnRequest *txn = trial->request;
    bool allowed =
        need(trial, RIGHT_MONITOR, access_to_keyspace(RESOURCE_SOME_KEYS, txn->keyspace)) &&
        check_length(trial, txn->n_compares);
    for (size_t i = 0; allowed && i < txn->n_compares; i++) {
        allowed = need_key(trial, RIGHT_READ, txn->keyspace, txn->compares[i]->key);
    }
    return allowed &&
           judge_operations(trial, txn->keyspace, txn->then_operations, txn->n_then_operations) &&
           judge_operations(trial, txn->keyspace, txn->else_operations, txn->n_else_operations);
}

static bool on_batch(const struct trial *trial)
{
    const Flotilla__V1__BatchRequest *batch = trial->request;
    return need(trial, RIGHT_MONITOR, access_to_keyspace(RESOURCE_SOME_KEYS, batch->keyspace)) &&
           judge_operations(trial, batch->keyspace, batch->operations, batch->n_operations);
}

/* The shard judges whose lease it is: see access_get_lease_holder(). */
static bool on_lease(const struct trial *trial)
{
    const char *keyspace = find_text(trial, "keyspace");
    const ProtobufCBinaryData *key = find_field(trial, "key");
    return key->len > 0
               ? need_key(trial, trial->right, keyspace, *key)
               : need(trial, trial->right, access_to_keyspace(RESOURCE_SOME_KEYS, keyspace));
}

/* Whoever chooses ids could take that of an ended lease, and with it the keys put on it later. */
static bool on_new_lease(const struct trial *trial)
{
    const Flotilla__V1__GrantLeaseRequest *grant = trial->request;
    return grant->id == 0
               ? on_lease(trial)
               : need(trial, RIGHT_WRITE, access_to_keyspace(RESOURCE_KEYSPACE, grant->keyspace));
}

/* ---- What a request names ---- */

static bool on_any_user(const struct trial *trial)
{
    return access_check_caller(trial->call->router, trial->call->caller, trial->status);
}

static bool on_anything(const struct trial *trial)
{
    return need(trial, trial->right, (struct resource){.kind = RESOURCE_ANYTHING});
}

static bool on_cluster(const struct trial *trial)
{
    return need(trial, trial->right, ACCESS_CLUSTER);
}

/* Its `group`, else its `keyspace`, else the cluster. */
static bool on_target(const struct trial *trial)
{
    const char *group = find_text(trial, "group");
    const char *keyspace = find_text(trial, "keyspace");
    if (group != NULL) {
        return group[0] != '\0' ? need(trial, trial->right, access_to_group(group))
                                : on_cluster(trial);
    }
    return keyspace != NULL
               ? need(trial, trial->right, access_to_keyspace(RESOURCE_KEYSPACE, keyspace))
               : on_cluster(trial);
}

static bool on_group_name(const struct trial *trial)
{
    return need(trial, trial->right, access_to_group(find_text(trial, "name")));
}

static bool on_keyspace_name(const struct trial *trial)
{
    return need(trial, trial->right,
                access_to_keyspace(RESOURCE_KEYSPACE, find_text(trial, "name")));
}

/* With selectors, it could take callers that are meant for another. */
static bool on_new_keyspace(const struct trial *trial)
{
    const Flotilla__V1__CreateKeyspaceRequest *create = trial->request;
    return create->selectors != NULL ? need(trial, RIGHT_ADMIN, ACCESS_CLUSTER)
                                     : on_keyspace_name(trial);
}

static bool on_some_keys(const struct trial *trial)
{
    const char *keyspace = find_text(trial, "keyspace");
    return need(trial, trial->right,
                access_to_keyspace(RESOURCE_SOME_KEYS,
                                   keyspace != NULL ? keyspace : find_text(trial, "name")));
}

static bool on_watch(const struct trial *trial)
{
    const Flotilla__V1__WatchLeadershipRequest *watch = trial->request;
    bool allowed = on_anything(trial) && check_length(trial, watch->n_groups);
    for (size_t i = 0; allowed && i < watch->n_groups; i++) {
        allowed = need(trial, trial->right, access_to_group(watch->groups[i]));
    }
    return allowed;
}

/* A keyspace is needed as `kind`. A refusal has no name in it, or anyone could list all names by
 * counting. */
static bool need_by_id(const struct trial *trial, bool is_keyspace, uint64_t id,
                       enum resource_kind kind)
{
    const struct directory *directory = route_get_directory(trial->call);
    const struct directory_keyspace *keyspace =
        is_keyspace ? directory_get_keyspace(directory, id) : NULL;
    const struct directory_group *group = is_keyspace ? NULL : directory_get_group(directory, id);
    const char *noun = is_keyspace ? "keyspace" : "group";
    if (!on_anything(trial)) {
        return false;
    }
    if (keyspace == NULL && group == NULL) {
        return status_fail(trial->status, REASON_NOT_FOUND,
                           "there is no %s with that id; it may have been deleted", noun);
    }
    return access_may(trial->call->router, trial->call->caller, trial->right,
                      group != NULL ? access_to_group(group->name)
                                    : access_to_keyspace(kind, keyspace->name)) ||
           status_fail(trial->status, REASON_PERMISSION_DENIED,
                       "user '%s' lacks the right on the %s that the token or handle is for",
                       access_name_caller(trial->call->router, trial->call->caller), noun);
}

static bool on_token(const struct trial *trial)
{
    const Flotilla__V1__WaitAppliedRequest *wait = trial->request;
    struct token token;
    return on_anything(trial) &&
           token_decode(slice_from_field(wait->token), &token, trial->status) &&
           /* The handler refuses a token from before a restore. */
           (directory_is_replaced(route_get_directory(trial->call), token.keyspace_id,
                                  token.group_id) ||
            need_by_id(trial, token.keyspace_id != 0,
                       token.keyspace_id != 0 ? token.keyspace_id : token.group_id,
                       RESOURCE_SOME_KEYS));
}

/* ---- Mirrors ---- */

static bool is_keyspace(Flotilla__V1__SourceKind kind)
{
    return kind == FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE;
}

static bool need_source(const struct trial *trial, Flotilla__V1__SourceKind kind, const char *name)
{
    return need(trial, trial->right,
                is_keyspace(kind) ? access_to_keyspace(RESOURCE_KEYSPACE, name)
                                  : access_to_group(name));
}

static bool on_handle(const struct trial *trial)
{
    const Flotilla__V1__MirrorHandle *const *field = find_field(trial, "handle");
    const Flotilla__V1__MirrorHandle *handle = *field;
    return handle != NULL
               ? need_by_id(trial, is_keyspace(handle->kind), handle->id, RESOURCE_KEYSPACE)
               : on_cluster(trial);
}

static bool on_source_list(const struct trial *trial)
{
    const Flotilla__V1__ListSourcesRequest *list = trial->request;
    return list->is_prefix ? need(trial, trial->right,
                                  (struct resource){.kind = RESOURCE_SOME_LOGS,
                                                    .name = slice_from_text(list->name)})
                           : need_source(trial, list->kind, list->name);
}

static bool on_mirror_opening(const struct trial *trial)
{
    const Flotilla__V1__OpenMirrorRequest *open = trial->request;
    return open->handle != NULL || open->original == NULL
               ? on_handle(trial)
               : need_source(trial, open->original->kind, open->name);
}

static bool on_promotion(const struct trial *trial)
{
    const Flotilla__V1__PromoteMirrorRequest *promote = trial->request;
    return need_source(trial, promote->kind, promote->name);
}

/* ---- The table ---- */

#define RULE(type, right, judge)                                          \
    {                                                                     \
        &flotilla__v1__##type##_request__descriptor, RIGHT_##right, judge \
    }

/* The most frequent come first. */
static const struct {
    const ProtobufCMessageDescriptor *type;
    enum right right;
    bool (*judge)(const struct trial *trial);
} rules[] = {
    RULE(get, READ, on_get),
    RULE(put, WRITE, on_put),
    RULE(txn, WRITE, on_txn),
    RULE(batch, WRITE, on_batch),
    RULE(delete, WRITE, on_delete),
    RULE(scan, READ, on_scan),
    RULE(propose, WRITE, on_target),
    RULE(read, READ, on_target),
    RULE(keep_lease_alive, WRITE, on_lease),
    RULE(grant_lease, WRITE, on_new_lease),
    RULE(revoke_lease, WRITE, on_lease),
    RULE(get_lease, READ, on_lease),
    RULE(compact, WRITE, on_target),
    RULE(get_shard_map, MONITOR, on_some_keys),

    RULE(claim, WRITE, on_target),
    RULE(barrier, READ, on_target),
    RULE(wait_applied, MONITOR, on_token),
    RULE(trim, WRITE, on_target),
    RULE(set_index, WRITE, on_target),
    RULE(get_index, READ, on_target),
    RULE(write_checkpoint, WRITE, on_target),
    RULE(read_checkpoint, READ, on_target),

    RULE(get_caller, MONITOR, on_any_user),
    RULE(change_password, MONITOR, on_any_user),
    RULE(get_status, MONITOR, on_anything),
    RULE(list_nodes, MONITOR, on_anything),
    RULE(list_groups, MONITOR, on_anything),
    RULE(map_groups, MONITOR, on_anything),
    RULE(list_keyspaces, MONITOR, on_anything),
    RULE(list_alarms, MONITOR, on_anything),
    RULE(list_tenants, MONITOR, on_anything),
    RULE(check_safe_to_stop, MONITOR, on_cluster),
    RULE(preview_balance, MONITOR, on_cluster),
    RULE(get_group, MONITOR, on_group_name),
    RULE(list_entries, MONITOR, on_target),
    RULE(list_events, MONITOR, on_target),
    RULE(get_keyspace, MONITOR, on_some_keys),
    RULE(watch_leadership, MONITOR, on_watch),
    RULE(create_group, CREATE, on_group_name),
    RULE(create_keyspace, CREATE, on_new_keyspace),
    RULE(delete_group, ADMIN, on_group_name),
    RULE(delete_keyspace, ADMIN, on_keyspace_name),
    RULE(change_members, ADMIN, on_target),
    RULE(transfer_leadership, ADMIN, on_target),
    RULE(start_election, ADMIN, on_target),
    RULE(snapshot_group, ADMIN, on_target),
    RULE(compact_group, ADMIN, on_target),
    RULE(split_shard, ADMIN, on_target),
    RULE(unsplit_shard, ADMIN, on_target),
    RULE(label_source, ADMIN, on_target),
    RULE(seal_source, ADMIN, on_target),
    RULE(set_placement, ADMIN, on_target),
    RULE(set_timing, ADMIN, on_target),
    RULE(clear_alarm, ADMIN, on_target),
    RULE(safety_report, ADMIN, on_target),

    RULE(list_sources, MONITOR, on_source_list),
    RULE(open_mirror, ADMIN, on_mirror_opening),
    RULE(update_mirror, ADMIN, on_handle),
    RULE(copy_records, ADMIN, on_handle),
    RULE(copy_changes, ADMIN, on_handle),
    RULE(promote_mirror, ADMIN, on_promotion),
};

bool rules_check(const struct route_call *call, struct status *status)
{
    struct trial trial = {call, call->request, RIGHT_ADMIN, status};
    if (access_may(call->router, call->caller, RIGHT_ADMIN, ACCESS_CLUSTER)) {
        return true;
    }
    for (size_t i = 0; call->request != NULL && i < COUNT_OF(rules); i++) {
        if (rules[i].type == call->request->descriptor) {
            trial.right = rules[i].right;
            return rules[i].judge(&trial);
        }
    }
    return on_cluster(&trial);
}
