/* A token costs one SHA-256 a call, and so does a password once its slow hash has matched. */
#include "groups/routing/access/guard.h"

#include "groups/routing/access/access.h"
#include "groups/routing/access/accounts.h"
#include "groups/routing/access/passwords.h"
#include "groups/routing/access/rules.h"
#include "groups/routing/route_call.h"
#include "groups/routing/router_parts.h"

static void judge(struct route_call *call);

static void take_catalog_reply(void *context, const struct host_reply *reply)
{
    struct route_call *call = context;
    if (status_is_ok(reply->status)) {
        call->catalog_refreshed = true;
        judge(call);
    } else {
        route_fail(call, reply->status);
    }
}

static void judge(struct route_call *call)
{
    struct status status;
    if (call->judges_itself || rules_check(call, &status)) {
        call->handler(call);
    } else if (status.reason != REASON_NOT_FOUND || call->catalog_refreshed) {
        route_fail(call, &status);
    } else {
        route_submit(call, (struct host_request){.kind = HOST_READ,
                                                 .group_id = CATALOG_GROUP_ID,
                                                 .node_id = call->router->node_id,
                                                 .on_reply = take_catalog_reply,
                                                 .context = call});
    }
}

static void reject_login(struct route_call *call, const char *refusal)
{
    if (call->judges_itself) {
        call->handler(call);
    } else {
        route_refuse(call, REASON_UNAUTHENTICATED, "%s", refusal);
    }
}

/* `account` is NULL for a credential that is nobody's. */
static void judge_as(struct route_call *call, const struct account *account, const char *refusal)
{
    if (account == NULL) {
        reject_login(call, refusal);
        return;
    }
    call->caller = (struct caller){CALLER_USER, account->credential->id};
    /* The call may withdraw its own credential. */
    call->user_name = arena_string(call->arena, access_name_caller(call->router, call->caller));
    judge(call);
}

static const struct accounts *get_accounts(const struct route_call *call)
{
    return &call->router->accounts;
}

/* ---- Passwords ---- */

static void digest_password(const struct route_call *call, const struct account *account,
                            uint8_t digest[SHA256_BYTES])
{
    sha256_add(call->router->sha256, slice_from_field(account->credential->salt));
    sha256_add(call->router->sha256, call->login->password);
    sha256_take(call->router->sha256, digest);
}

static void judge_as_proven(struct route_call *call, const struct account *account)
{
    if (call->login->proven_id != NULL) {
        *call->login->proven_id = account->credential->id;
    }
    judge_as(call, account, NULL);
}

/* The password may have been changed meanwhile, and then the hash is not that of the new one. */
static void take_hash(struct route_call *call, struct slice hash, void *context)
{
    (void)context;
    struct account *account = accounts_find_password(get_accounts(call), call->login->user);
    if (account == NULL || !password_hashes_equal(hash.data, account->credential->hash.data)) {
        reject_login(call, "the user or the password is wrong");
        return;
    }
    account->is_verified = true;
    digest_password(call, account, account->verified_digest);
    if (route_has_passed(call, call->deadline_ms)) {
        route_refuse(call, REASON_OVERLOADED, "the password took too long to check; try again");
    } else {
        judge_as_proven(call, account);
    }
}

/* A stranger must pay for each guess with a place in the queue. If a right password passed while
 * wrong ones found no place, guesses could be tried at the speed of calls. */
static bool may_skip_hashing(const struct password_request *request, const struct account *account)
{
    const uint64_t *proven_id = request->call->login->proven_id;
    return account != NULL && account->is_verified &&
           ((proven_id != NULL && *proven_id == account->credential->id) ||
            passwords_have_room(request));
}

static void check_password(struct route_call *call)
{
    const struct account *account = accounts_find_password(get_accounts(call), call->login->user);
    struct password_request request = {
        .call = call, .password = call->login->password, .handler = take_hash};
    passwords_expect(&request, account != NULL ? account->credential : NULL);
    if (may_skip_hashing(&request, account)) {
        uint8_t digest[SHA256_BYTES];
        digest_password(call, account, digest);
        if (password_hashes_equal(digest, account->verified_digest)) {
            judge_as_proven(call, account);
            return;
        }
    }
    passwords_hash(&request);
}

/* ---- Tokens and certificates ---- */

static void check_token(struct route_call *call)
{
    uint8_t hash[SHA256_BYTES];
    sha256_add(call->router->sha256, call->login->token);
    sha256_take(call->router->sha256, hash);
    judge_as(call, accounts_find_token(get_accounts(call), hash),
             "the token is wrong, or has been revoked");
}

static void check_certificate(struct route_call *call)
{
    const struct account *account = NULL;
    for (size_t i = 0; account == NULL && i < call->login->certificate_name_count; i++) {
        account = accounts_find_certificate(get_accounts(call), call->login->certificate_names[i]);
    }
    judge_as(call, account, "no user has the client certificate's common name, or one of its URIs");
}

void guard_identify(struct route_call *call)
{
    const struct login *login = call->login;
    if (login->token.size > 0) {
        check_token(call);
    } else if (login->user != NULL) {
        check_password(call);
    } else if (login->certificate_name_count > 0) {
        check_certificate(call);
    } else {
        reject_login(
            call, "the authorization is neither `Bearer TOKEN` nor `Basic BASE64(user:password)`");
    }
}

void guard_admit(struct route_call *call)
{
    bool is_open = !access_is_enforced(call->router);
    if (is_open && call->needs_authentication) {
        route_refuse(call, REASON_CLOSED,
                     "this node does not serve a cluster without authentication");
    } else if (is_open) {
        call->handler(call);
    } else if (call->login == NULL) {
        judge(call);
    } else {
        guard_identify(call);
    }
}
