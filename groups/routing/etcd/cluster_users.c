/* Tokens are signed with the tenant's key, which no backup has, so a stolen hash makes none. */
#include "groups/routing/etcd/cluster_users.h"

#include "groups/routing/access/access.h"
#include "groups/routing/access/guard.h"
#include "groups/routing/etcd/auth_routes.h"
#include "groups/routing/etcd/gate.h"
#include "groups/routing/etcd/methods.h"
#include "groups/routing/router_parts.h"

#define BEARER_PREFIX "Bearer "

const Etcdserverpb__AuthenticateRequest *etcd_get_authentication(const struct etcd_call *call)
{
    return call->method->request_type == &etcdserverpb__authenticate_request__descriptor
               ? etcd_get_request(call)
               : NULL;
}

static struct login *begin_login(const struct etcd_call *call)
{
    struct etcd_connection *connection = call->origin.connection;
    struct login *login = ARENA_NEW(call->routed.arena, struct login);
    login->remote_host = call->origin.remote_host;
    login->proven_id = connection != NULL ? &connection->password_id : NULL;
    return login;
}

static const struct login *read_token(const struct etcd_call *call)
{
    struct slice token = call->origin.token;
    struct login *login = begin_login(call);
    login->token = slice_starts_with(token, slice_from_text(BEARER_PREFIX))
                       ? slice_skip(token, strlen(BEARER_PREFIX))
                       : token;
    return login;
}

/* Any other is for the tenant, which answers as etcd does. */
static bool is_for_cluster(const struct router *router, const struct etcd_choice *choice,
                           const char *name)
{
    if (choice->keyspace != NULL && etcd_auth_is_enabled(router, choice->keyspace->id)) {
        return false;
    }
    return (access_is_enforced(router) && choice->certificate_digest == 0) ||
           directory_select_keyspace(router->directory,
                                     (struct selector){SELECTOR_USER, .name = name}) != NULL;
}

static const struct login *read_certificate(const struct etcd_call *call,
                                            const struct etcd_choice *choice)
{
    const struct etcd_certificate *certificate = call->origin.certificate;
    return certificate != NULL && choice->certificate_digest == 0 ? certificate->login : NULL;
}

const struct login *etcd_find_cluster_login(const struct etcd_call *call,
                                            const struct etcd_choice *choice)
{
    const Etcdserverpb__AuthenticateRequest *request = etcd_get_authentication(call);
    if (request != NULL && is_for_cluster(call->routed.router, choice, request->name)) {
        struct login *login = begin_login(call);
        login->user = request->name;
        login->password = slice_from_text(request->password);
        return login;
    }
    /* Clients send their outdated token along with an Authenticate. */
    if (request == NULL && call->origin.token.size > 0 &&
        etcd_token_get_keyspace_id(call->origin.token) == 0) {
        return read_token(call);
    }
    return read_certificate(call, choice);
}

void etcd_identify_cluster_user(struct etcd_call *call)
{
    struct route_call *routed = &call->routed;
    const struct account *account = etcd_token_find_account(routed->router, routed->login->token);
    if (account == NULL) {
        guard_identify(routed);
        return;
    }
    routed->caller = (struct caller){CALLER_USER, account->credential->id};
    routed->user_name = arena_string(routed->arena, account->user->name);
    routed->handler(routed);
}

static void offer_key(struct etcd_call *call)
{
    EtcdAuthCommand command = FLOTILLA__DISK__V1__ETCD_AUTH_COMMAND__INIT;
    command.keyspace_id = call->visitor.keyspace_id;
    command.edit = ETCD_EDIT(OFFER_KEY);
    command.token_key = etcd_token_draw_key(call->routed.router, call->routed.arena);
    etcd_auth_submit(&call->routed, &command, etcd_gate_restart, &call->routed);
}

static void answer_with_token(struct etcd_call *call, const struct etcd_answer *answer)
{
    struct route_call *routed = &call->routed;
    const struct account *account =
        accounts_get(&routed->router->accounts, routed->caller.credential_id);
    if (account == NULL) {
        etcd_refuse(call, ETCD_AUTHENTICATION_FAILED);
        return;
    }
    Etcdserverpb__AuthenticateResponse response = ETCDSERVERPB__AUTHENTICATE_RESPONSE__INIT;
    response.token = etcd_token_issue_to_account(routed->router, call->visitor.keyspace_id, account,
                                                 routed->arena);
    if (response.token == NULL) {
        offer_key(call);
        return;
    }
    /* The user may have no right in this tenant. */
    answer->header->revision =
        etcd_visitor_is_admitted(routed->router, &call->visitor) ? answer->header->revision : 0;
    etcd_succeed(call, &response.base, answer->header);
}

void etcd_welcome_cluster_user(struct etcd_call *call)
{
    etcd_ask(call, &(struct etcd_question){.serializable = true, .receive = answer_with_token});
}
