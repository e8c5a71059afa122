/* The shard is asked first, since it turns away a node that has missed a change of password. */
#include "groups/routing/etcd/auth_login.h"

#include "groups/routing/access/passwords.h"
#include "groups/routing/etcd/identity.h"
#include "groups/routing/router_parts.h"

static struct realm *get_realm(const struct etcd_call *call)
{
    return realms_get(&call->routed.router->realms, call->visitor.keyspace_id);
}

static struct slice get_password(const struct etcd_call *call)
{
    const Etcdserverpb__AuthenticateRequest *request = etcd_get_request(call);
    return slice_from_text(request->password);
}

/* NULL unless the tenant's authentication is on, and the user has a password. */
static struct realm_user *find_user(const struct etcd_call *call)
{
    const Etcdserverpb__AuthenticateRequest *request = etcd_get_request(call);
    const struct realm *realm = get_realm(call);
    struct realm_user *user = realm_find_user(realm, request->name);
    return user != NULL && realm->record->enabled && user->record->password != NULL ? user : NULL;
}

static void digest_password(const struct etcd_call *call, const struct realm_user *user,
                            uint8_t digest[SHA256_BYTES])
{
    struct sha256 *hashing = call->routed.router->sha256;
    sha256_add(hashing, slice_from_field(user->record->password->salt));
    sha256_add(hashing, get_password(call));
    sha256_take(hashing, digest);
}

static void give_token(struct etcd_call *call, const struct realm_user *user,
                       Etcdserverpb__ResponseHeader *header)
{
    Etcdserverpb__AuthenticateResponse response = ETCDSERVERPB__AUTHENTICATE_RESPONSE__INIT;
    response.token =
        etcd_token_issue(call->routed.router, get_realm(call), user->record, call->routed.arena);
    etcd_succeed(call, &response.base, header);
}

/* The password may have been changed meanwhile, and then the hash is not that of the new one. */
static void take_hash(struct route_call *routed, struct slice hash, void *header)
{
    struct etcd_call *call = CONTAINER_OF(routed, struct etcd_call, routed);
    struct realm_user *user = find_user(call);
    if (user == NULL || !password_hashes_equal(hash.data, user->record->password->hash.data)) {
        etcd_refuse(call, ETCD_AUTHENTICATION_FAILED);
        return;
    }
    user->is_verified = true;
    digest_password(call, user, user->verified_digest);
    give_token(call, user, header);
}

/* As for the cluster's users, each guess needs a place in the queue, even one that is right. */
static bool is_known_password(const struct etcd_call *call, const struct realm_user *user,
                              const struct password_request *request)
{
    if (user == NULL || !user->is_verified || !passwords_have_room(request)) {
        return false;
    }
    uint8_t digest[SHA256_BYTES];
    digest_password(call, user, digest);
    return password_hashes_equal(digest, user->verified_digest);
}

static void check_password(struct etcd_call *call, const struct etcd_answer *answer)
{
    if (!etcd_auth_is_enabled(call->routed.router, call->visitor.keyspace_id)) {
        etcd_refuse(call, ETCD_AUTH_NOT_ENABLED);
        return;
    }
    if (get_password(call).size > CATALOG_MAX_PASSWORD_BYTES) {
        etcd_refuse(call, ETCD_AUTHENTICATION_FAILED);
        return;
    }
    const struct realm_user *user = find_user(call);
    struct password_request request = {.call = &call->routed,
                                       .remote_host = call->origin.remote_host,
                                       .password = get_password(call),
                                       .handler = take_hash,
                                       .context = answer->header};
    passwords_expect(&request, user != NULL ? user->record->password : NULL);
    if (is_known_password(call, user, &request)) {
        give_token(call, user, answer->header);
    } else {
        passwords_hash(&request);
    }
}

void etcd_auth_log_in(struct etcd_call *call)
{
    etcd_ask(call, &(struct etcd_question){.receive = check_password});
}
