/* The token is "c1.", the user's name, a dot, and the password in hex. So, as in our own API, each
 * call brings the password: no node keeps a session, and a stolen hash cannot be made a token. */
#include "groups/routing/etcd/cluster_users.h"

#include "groups/routing/access/access.h"
#include "groups/routing/admin_pages.h"
#include "groups/routing/admin_views.h"
#include "groups/routing/etcd/methods.h"
#include "groups/routing/router_parts.h"

#define TOKEN_PREFIX "c1."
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
    struct arena *arena = call->routed.arena;
    struct slice token = call->origin.token;
    struct login *login = begin_login(call);
    if (slice_starts_with(token, slice_from_text(BEARER_PREFIX))) {
        token = slice_skip(token, strlen(BEARER_PREFIX));
    }
    char *text = ARENA_ARRAY(arena, char, token.size + 1);
    slice_copy_to(token, text);
    char *dot = slice_starts_with(token, slice_from_text(TOKEN_PREFIX))
                    ? strrchr(text + strlen(TOKEN_PREFIX), '.')
                    : NULL;
    /* The hash would not notice zeros at the end. */
    if (dot != NULL && page_decode_hex(dot + 1, arena, &login->password) &&
        memchr(login->password.data, 0, login->password.size) == NULL) {
        *dot = '\0';
        login->user = text + strlen(TOKEN_PREFIX);
    } else {
        login->token = token;
    }
    return login;
}

/* Any other is for the tenant, which answers as etcd does. */
static bool is_for_cluster(const struct router *router, const struct etcd_choice *choice,
                           const char *name)
{
    if (choice->keyspace != NULL && etcd_auth_is_enabled(router, choice->keyspace->id)) {
        return false;
    }
    return (access_is_enforced(router) && !choice->is_by_certificate) ||
           directory_select_keyspace(router->directory,
                                     (struct selector){SELECTOR_USER, .name = name}) != NULL;
}

static const struct login *read_certificate(const struct etcd_call *call,
                                            const struct etcd_choice *choice)
{
    const struct etcd_certificate *certificate = call->origin.certificate;
    return certificate != NULL && !choice->is_by_certificate ? certificate->login : NULL;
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

static void answer_with_token(struct etcd_call *call, const struct etcd_answer *answer)
{
    const struct login *login = call->routed.login;
    const char *password = admin_view_hex(&call->routed, slice_to_field(login->password));
    struct buffer token = {0};
    buffer_append_format(&token, TOKEN_PREFIX "%s.%s", login->user, password);
    Etcdserverpb__AuthenticateResponse *response =
        ETCD_NEW(call->routed.arena, authenticate_response);
    response->token = ARENA_ARRAY(call->routed.arena, char, token.size + 1);
    slice_copy_to(buffer_slice(&token), response->token);
    buffer_free(&token);
    etcd_succeed(call, &response->base, answer->header);
}

void etcd_welcome_cluster_user(struct etcd_call *call)
{
    etcd_ask(call, &(struct etcd_question){.serializable = true, .receive = answer_with_token});
}
