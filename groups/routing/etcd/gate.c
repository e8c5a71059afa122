/* Whatever waits, for a password's hash or for the catalog, starts the gate again afterwards, so
 * that a call is judged by one state of the catalog. */
#include "groups/routing/etcd/gate.h"

#include "groups/routing/access/access.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/etcd/cluster_users.h"
#include "groups/routing/etcd/methods.h"
#include "groups/routing/tenants/tenants.h"

enum {
    REPLICA_WAIT_MS = 1000, /* For any replica to say whether it has a leader. */
    LEADER_GRACE_MS = 250,  /* For a group that is new, or has just woken. */
};

/* A node that has just started may lack a selector, and must not take its callers for unmapped.
 * False means that the call was taken over. */
static bool know_selectors(struct etcd_call *call)
{
    const struct etcd_origin *origin = &call->origin;
    bool shows_any = origin->server_name != NULL || origin->certificate != NULL ||
                     origin->token.size > 0 || etcd_get_authentication(call) != NULL;
    if (!shows_any || (origin->connection != NULL && origin->connection->knows_catalog)) {
        return true;
    }
    if (!route_require_current_catalog(&call->routed)) {
        return false;
    }
    if (origin->connection != NULL) {
        origin->connection->knows_catalog = true;
    }
    return true;
}

static void start_again(const struct survey *applied)
{
    applied->call->handler(applied->call);
}

void etcd_gate_restart(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                       struct position position)
{
    (void)result;
    survey_await_catalog(context, position, start_again, NULL);
}

/* ---- The keyspace `etcd` ---- */

/* Nodes that race ask for the same, which the catalog makes once. */
static void create_default(struct route_call *routed)
{
    Flotilla__Disk__V1__KeyLayout layout = FLOTILLA__DISK__V1__KEY_LAYOUT__INIT;
    layout.no_split = true;
    Flotilla__Disk__V1__Retention history = FLOTILLA__DISK__V1__RETENTION__INIT;
    Flotilla__Disk__V1__KeyspaceSpec spec = FLOTILLA__DISK__V1__KEYSPACE_SPEC__INIT;
    spec.layout = &layout;
    spec.policy = FLOTILLA__DISK__V1__POLICY__POLICY_DURABLE;
    spec.history = &history;
    spec.etcd = true;
    Flotilla__Disk__V1__CatalogCommand__CreateKeyspace create =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__CREATE_KEYSPACE__INIT;
    create.name = ETCD_DEFAULT_KEYSPACE_NAME;
    create.spec = &spec;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_CREATE_KEYSPACE;
    command.create_keyspace = &create;
    catalog_call_submit(routed, &command, etcd_gate_restart, routed);
}

/* For a caller that has chosen nothing. NULL means that the call was taken over. */
static const struct directory_keyspace *find_default(struct etcd_call *call)
{
    struct route_call *routed = &call->routed;
    if (!know_selectors(call)) {
        return NULL;
    }
    if (access_is_enforced(routed->router)) {
        route_refuse(routed, REASON_UNAUTHENTICATED,
                     "no keyspace has this caller's port, server name, certificate or user; see "
                     "`flotilla keyspace select`");
        return NULL;
    }
    const struct directory_keyspace *keyspace =
        directory_find_keyspace(route_get_directory(routed), ETCD_DEFAULT_KEYSPACE_NAME);
    if (keyspace != NULL && keyspace->spec->etcd) {
        return keyspace;
    }
    if (keyspace == NULL && call->method->handle_without_tenant != NULL) {
        call->method->handle_without_tenant(call);
        return NULL;
    }
    if (!route_require_current_catalog(routed)) {
        return NULL;
    }
    if (keyspace == NULL) {
        create_default(routed);
    } else {
        route_refuse(routed, REASON_PRECONDITION_FAILED,
                     "the keyspace '" ETCD_DEFAULT_KEYSPACE_NAME "' was not made with --etcd; "
                     "delete it, or see `flotilla keyspace select`");
    }
    return NULL;
}

/* ---- The tenant ---- */

static bool has_shown_secret(const struct route_call *routed)
{
    return routed->login != NULL && routed->login->certificate_name_count == 0;
}

static bool choose_by_cluster_user(const struct etcd_call *call, struct etcd_choice *choice,
                                   struct status *status)
{
    const struct route_call *routed = &call->routed;
    const StoredUser *user = access_get_user(routed->router, routed->caller);
    if (user != NULL) {
        return etcd_choose_by(route_get_directory(routed),
                              (struct selector){SELECTOR_USER, .name = user->name}, choice, status);
    }
    if (!has_shown_secret(routed)) {
        return true;
    }
    if (etcd_get_authentication(call) != NULL) {
        return etcd_fail(status, ETCD_AUTHENTICATION_FAILED);
    }
    /* etcd overlooks a token that it does not need. Here one may be needed to choose. */
    return (choice->keyspace != NULL && !access_is_enforced(routed->router)) ||
           etcd_fail(status, ETCD_INVALID_TOKEN);
}

/* Empty for an Authenticate, and for a cluster user. */
static struct slice get_tenant_token(const struct etcd_call *call)
{
    bool is_spent = has_shown_secret(&call->routed) && call->routed.caller.kind == CALLER_USER;
    return is_spent || etcd_get_authentication(call) != NULL ? SLICE_EMPTY : call->origin.token;
}

/* Any failure has the client log in again. */
static bool choose_by_tenant_token(const struct etcd_call *call, struct etcd_choice *choice,
                                   struct status *status)
{
    const struct router *router = call->routed.router;
    uint64_t id = etcd_token_get_keyspace_id(get_tenant_token(call));
    if (id == 0) {
        return true;
    }
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(route_get_directory(&call->routed), id);
    /* Unless it is about to be checked, a token may only lead where the caller would get anyway. */
    if (choice->keyspace == NULL && keyspace != NULL && keyspace->spec->etcd &&
        keyspace->source->staged == NULL &&
        (etcd_auth_is_enabled(router, id) ||
         (!access_is_enforced(router) &&
          strcmp(keyspace->name, ETCD_DEFAULT_KEYSPACE_NAME) == 0))) {
        choice->keyspace = keyspace;
    }
    return (keyspace != NULL && choice->keyspace == keyspace) ||
           etcd_fail(status, ETCD_INVALID_TOKEN);
}

/* False means that the call was taken over. */
static bool choose(struct etcd_call *call, struct etcd_choice *choice)
{
    struct route_call *routed = &call->routed;
    struct status status;
    bool is_sound =
        etcd_choose_by_connection(route_get_directory(routed), &call->origin, choice, &status);
    if (is_sound && routed->login == NULL) {
        routed->login = etcd_find_cluster_login(call, choice);
        if (routed->login != NULL) {
            etcd_identify_cluster_user(call);
            return false;
        }
    }
    if (!is_sound || !choose_by_cluster_user(call, choice, &status) ||
        !choose_by_tenant_token(call, choice, &status)) {
        route_fail(routed, &status);
        return false;
    }
    if (choice->keyspace == NULL) {
        choice->keyspace = find_default(call);
    }
    return choice->keyspace != NULL;
}

/* ---- The caller ---- */

/* Which of the tenant's users it is unless it has a token, or NULL. */
static const char *find_name(const struct etcd_call *call)
{
    const StoredUser *namesake = access_get_user(call->routed.router, call->visitor.caller);
    if (namesake != NULL) {
        return namesake->name;
    }
    /* Not any of a known issuer, which may serve other tenants too. */
    const struct etcd_certificate *certificate = call->origin.certificate;
    return certificate != NULL && (call->visitor.selector_digest != 0 || certificate->login != NULL)
               ? certificate->common_name
               : NULL;
}

static bool identify(struct etcd_call *call, const struct etcd_choice *choice)
{
    struct etcd_visitor *visitor = &call->visitor;
    *visitor = (struct etcd_visitor){.keyspace_id = choice->keyspace->id,
                                     .caller = call->routed.caller,
                                     .selector_digest = choice->certificate_digest,
                                     .requires_leader = call->origin.requires_leader};
    const struct login *login = call->routed.login;
    return (login == NULL || !etcd_token_is_foreign(login->token, visitor->keyspace_id)) &&
           etcd_identify(call->routed.router, visitor->keyspace_id, get_tenant_token(call),
                         find_name(call), &visitor->user);
}

static void refuse_unproven(struct etcd_call *call)
{
    const struct etcd_visitor *visitor = &call->visitor;
    if (visitor->caller.kind == CALLER_USER) {
        etcd_refuse(call, ETCD_PERMISSION_DENIED);
    } else if (etcd_auth_is_enabled(call->routed.router, visitor->keyspace_id)) {
        etcd_refuse(call, visitor->user.kind == ETCD_USER_NONE ? ETCD_USER_EMPTY
                                                               : ETCD_PERMISSION_DENIED);
    } else {
        route_refuse(&call->routed, REASON_UNAUTHENTICATED,
                     "a port or a server name proves nothing; show a certificate that the keyspace "
                     "has as a selector, or log in as a user");
    }
}

/* ---- The method ---- */

static void run_method(struct etcd_call *call)
{
    if (etcd_get_authentication(call) != NULL && has_shown_secret(&call->routed)) {
        etcd_welcome_cluster_user(call);
    } else if (call->method->stream != NULL) {
        route_succeed(&call->routed, NULL);
    } else {
        call->method->handle(call);
    }
}

static void ask_shard(struct etcd_call *call, enum host_request_kind kind, uint64_t wait_ms,
                      host_reply_handler *on_reply)
{
    struct status status;
    const struct directory_group *shard =
        etcd_find_shard(call->routed.router, call->visitor.keyspace_id, &status);
    if (shard == NULL) {
        route_fail(&call->routed, &status);
        return;
    }
    route_submit(&call->routed,
                 (struct host_request){.kind = kind,
                                       .group_id = shard->id,
                                       .deadline_ms = route_limit_wait(&call->routed, wait_ms),
                                       .on_reply = on_reply,
                                       .context = call});
}

static void take_leader_reply(void *context, const struct host_reply *reply)
{
    struct etcd_call *call = context;
    if (!route_end_on_failure(&call->routed, reply)) {
        run_method(call);
    }
}

static void take_replica_reply(void *context, const struct host_reply *reply)
{
    if (status_is_ok(reply->status) && !reply->in_touch) {
        ask_shard(context, HOST_READ, LEADER_GRACE_MS, take_leader_reply);
    } else {
        take_leader_reply(context, reply);
    }
}

static void admit(struct route_call *routed)
{
    struct etcd_call *call = CONTAINER_OF(routed, struct etcd_call, routed);
    struct etcd_choice choice;
    if (!choose(call, &choice)) {
        return;
    }
    routed->keyspace_id = choice.keyspace->id;
    if (!identify(call, &choice)) {
        etcd_refuse(call, ETCD_INVALID_TOKEN);
        return;
    }
    bool is_admitted = etcd_visitor_is_admitted(routed->router, &call->visitor);
    if (!is_admitted && !call->method->needs_no_proof) {
        refuse_unproven(call);
        return;
    }
    /* A stranger must not use up a tenant's rate. */
    if (is_admitted && !tenants_admit(routed, tenants_find_keyspace(route_get_directory(routed),
                                                                    choice.keyspace->name))) {
        return;
    }
    if (call->origin.requires_leader) {
        ask_shard(call, HOST_STALE_READ, REPLICA_WAIT_MS, take_replica_reply);
    } else {
        run_method(call);
    }
}

void etcd_gate_start(struct etcd_call *call)
{
    call->routed.handler = admit;
    call->routed.judges_itself = true;
    router_start_call(&call->routed);
}
