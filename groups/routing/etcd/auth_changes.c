/* Passwords are hashed here, so none reaches a log. */
#include "groups/routing/etcd/auth_changes.h"

#include "groups/routing/access/passwords.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/etcd/auth_routes.h"
#include "groups/routing/etcd/identity.h"
#include "groups/routing/etcd/permits.h"
#include "groups/routing/router_parts.h"

static const enum etcd_error errors[] = {
    [ETCD_REFUSAL(USER_EMPTY)] = ETCD_USER_EMPTY,
    [ETCD_REFUSAL(USER_EXISTS)] = ETCD_USER_EXISTS,
    [ETCD_REFUSAL(USER_NOT_FOUND)] = ETCD_USER_NOT_FOUND,
    [ETCD_REFUSAL(ROLE_EMPTY)] = ETCD_ROLE_EMPTY,
    [ETCD_REFUSAL(ROLE_EXISTS)] = ETCD_ROLE_EXISTS,
    [ETCD_REFUSAL(ROLE_NOT_FOUND)] = ETCD_ROLE_NOT_FOUND,
    [ETCD_REFUSAL(ROLE_NOT_GRANTED)] = ETCD_ROLE_NOT_GRANTED,
    [ETCD_REFUSAL(PERMISSION_NOT_GIVEN)] = ETCD_PERMISSION_NOT_GIVEN,
    [ETCD_REFUSAL(PERMISSION_NOT_GRANTED)] = ETCD_PERMISSION_NOT_GRANTED,
    [ETCD_REFUSAL(NO_ROOT_USER)] = ETCD_NO_ROOT_USER,
    [ETCD_REFUSAL(NO_ROOT_ROLE)] = ETCD_NO_ROOT_ROLE,
    [ETCD_REFUSAL(INVALID_MANAGEMENT)] = ETCD_INVALID_AUTH_MANAGEMENT,
    [ETCD_REFUSAL(PERMISSION_DENIED)] = ETCD_PERMISSION_DENIED,
    [ETCD_REFUSAL(INVALID_TOKEN)] = ETCD_INVALID_TOKEN,
};

struct change {
    struct etcd_call *call;
    size_t refusal;
};

static void answer(struct etcd_call *call, const struct etcd_answer *fenced)
{
    const struct change *change = fenced->context;
    if (fenced->outcome == NULL) {
        etcd_refuse(call, ETCD_TIMED_OUT);
    } else if (change->refusal != ETCD_REFUSAL(UNSPECIFIED)) {
        etcd_refuse(call, change->refusal < COUNT_OF(errors) ? errors[change->refusal]
                                                             : ETCD_INVALID_AUTH_MANAGEMENT);
    } else {
        etcd_respond_with_header(call, fenced);
    }
}

static void raise_floor(const struct survey *applied)
{
    struct change *change = applied->context;
    etcd_ask(change->call, &(struct etcd_question){.raises_rights_floor = true,
                                                   .hears_failure = true,
                                                   .receive = answer,
                                                   .context = change});
}

static void take_commit(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    struct etcd_call *call = context;
    struct change *change = ARENA_NEW(call->routed.arena, struct change);
    *change = (struct change){call, result->etcd_refusal};
    survey_await_catalog(&call->routed, position, raise_floor, change);
}

void etcd_auth_commit_change(struct etcd_call *call, EtcdAuthCommand *command)
{
    etcd_auth_submit(&call->routed, command, take_commit, call);
}

/* The catalog has etcd's own answer to an empty one. */
static bool check_name(const char *what, const char *name, struct status *status)
{
    return name[0] == '\0' || etcd_check_name(what, name, status);
}

EtcdAuthCommand *etcd_auth_begin_change(struct etcd_call *call, Flotilla__Disk__V1__EtcdEdit edit,
                                        char *user, char *role)
{
    struct route_call *routed = &call->routed;
    struct status status;
    if (!etcd_permits_administration(routed->router, &call->visitor, &status) ||
        !check_name("user", user, &status) || !check_name("role", role, &status)) {
        route_fail(routed, &status);
        return NULL;
    }
    EtcdAuthCommand *command =
        message_create(&flotilla__disk__v1__etcd_auth_command__descriptor, routed->arena);
    command->keyspace_id = call->visitor.keyspace_id;
    command->edit = edit;
    command->user = user;
    command->role = role;
    const struct realm_user *actor = etcd_user_find(
        realms_get(&routed->router->realms, command->keyspace_id), call->visitor.user);
    if (actor != NULL) {
        command->actor = arena_string(routed->arena, actor->record->name);
        command->actor_password_id = call->visitor.user.password_id;
    }
    return command;
}

static void take_hash(struct route_call *routed, struct slice hash, void *context)
{
    EtcdAuthCommand *command = context;
    command->password->hash = slice_to_field(hash);
    etcd_auth_commit_change(CONTAINER_OF(routed, struct etcd_call, routed), command);
}

void etcd_auth_commit_with_password(struct etcd_call *call, EtcdAuthCommand *command,
                                    const char *password)
{
    struct route_call *routed = &call->routed;
    if (strlen(password) > CATALOG_MAX_PASSWORD_BYTES) {
        route_refuse(routed, REASON_INVALID_ARGUMENT, "a password has at most %d bytes",
                     CATALOG_MAX_PASSWORD_BYTES);
        return;
    }
    command->password = message_create(&flotilla__disk__v1__credential__descriptor, routed->arena);
    command->password->kind = CREDENTIAL_KIND(PASSWORD);
    passwords_hash_new(command->password,
                       (struct password_request){.call = routed,
                                                 .remote_host = call->origin.remote_host,
                                                 .password = slice_from_text(password),
                                                 .handler = take_hash,
                                                 .context = command});
}
