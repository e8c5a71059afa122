/* A refusal names no keyspace, since the caller may have proven nothing. */
#include "groups/routing/etcd/choice.h"

#include "base/checksum.h"
#include "groups/routing/access/access.h"
#include "groups/routing/router_parts.h"

bool etcd_choose_by(const struct directory *directory, struct selector selector,
                    struct etcd_choice *choice, struct status *status)
{
    static const char *const nouns[] = {[SELECTOR_SERVER_NAME] = "server name",
                                        [SELECTOR_CERTIFICATE] = "certificate",
                                        [SELECTOR_USER] = "user",
                                        [SELECTOR_PORT] = "port"};
    const struct directory_keyspace *keyspace = directory_select_keyspace(directory, selector);
    if (keyspace == NULL) {
        return true;
    }
    if (choice->keyspace != NULL && choice->keyspace != keyspace) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "the caller's selectors disagree: its %s belongs to another keyspace "
                           "than the one that it has reached",
                           nouns[selector.kind]);
    }
    choice->keyspace = keyspace;
    return true;
}

/* Never zero. */
static uint64_t digest_selector(struct selector selector)
{
    struct selector_key key;
    return checksum_hash64(selector_make_key(selector, &key), 0) | 1;
}

static bool choose_by_certificate(const struct directory *directory,
                                  struct etcd_certificate *certificate, struct etcd_choice *choice,
                                  struct status *status)
{
    struct etcd_issuer issuer = certificate->find_issuer(certificate, directory);
    if (!issuer.is_known) {
        return true;
    }
    /* Taken for unmapped, a control plane would find an empty store on the day that it expires. */
    if (issuer.problem != NULL) {
        return status_fail(status, REASON_UNAUTHENTICATED,
                           "the client certificate is not valid: %s", issuer.problem);
    }
    struct selector selector = {SELECTOR_CERTIFICATE, .name = certificate->common_name,
                                .issuer_hash = issuer.key_hash};
    if (directory_select_keyspace(directory, selector) == NULL) {
        selector.name = SELECTOR_ANY_NAME;
    }
    if (directory_select_keyspace(directory, selector) != NULL) {
        choice->certificate_digest = digest_selector(selector);
    }
    return etcd_choose_by(directory, selector, choice, status);
}

bool etcd_choose_by_connection(const struct directory *directory, const struct etcd_origin *origin,
                               struct etcd_choice *choice, struct status *status)
{
    *choice = (struct etcd_choice){0};
    if (origin->port != 0) {
        choice->keyspace = directory_select_keyspace(
            directory, (struct selector){SELECTOR_PORT, .port = origin->port});
        if (choice->keyspace == NULL) {
            return status_fail(status, REASON_NOT_FOUND, "this port is no longer a keyspace's");
        }
    }
    struct selector server_name = {SELECTOR_SERVER_NAME, .name = origin->server_name};
    return (origin->server_name == NULL ||
            etcd_choose_by(directory, server_name, choice, status)) &&
           (origin->certificate == NULL ||
            choose_by_certificate(directory, origin->certificate, choice, status));
}

static bool has_selector(const StoredSelectors *all, uint64_t digest)
{
    for (size_t i = 0; i < selectors_count(all); i++) {
        struct selector selector = selectors_get(all, i);
        if (selector.kind == SELECTOR_CERTIFICATE && digest_selector(selector) == digest) {
            return true;
        }
    }
    return false;
}

bool etcd_visitor_is_admitted(const struct router *router, const struct etcd_visitor *visitor)
{
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(router->directory, visitor->keyspace_id);
    if (keyspace == NULL || (visitor->selector_digest != 0 &&
                             !has_selector(keyspace->selectors, visitor->selector_digest))) {
        return false;
    }
    if (visitor->caller.kind != CALLER_ANONYMOUS) {
        return access_may(router, visitor->caller, RIGHT_MONITOR,
                          access_to_keyspace(RESOURCE_SOME_KEYS, keyspace->name));
    }
    /* The node's own authorities serve all tenants, and each has a `root`. So a name that they
     * vouch for proves nothing in one. */
    return !access_is_enforced(router) || visitor->selector_digest != 0 ||
           (visitor->user.kind == ETCD_USER_BY_TOKEN &&
            etcd_user_is_proven(router, keyspace->id, visitor->user));
}
