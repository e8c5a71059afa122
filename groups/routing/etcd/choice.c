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

static bool choose_by_certificate(const struct directory *directory,
                                  struct etcd_certificate *certificate, struct etcd_choice *choice,
                                  struct status *status)
{
    choice->issuer = certificate->find_issuer(certificate, directory);
    if (!choice->issuer.is_known) {
        return true;
    }
    /* Taken for unmapped, a control plane would find an empty store on the day that it expires. */
    if (choice->issuer.problem != NULL) {
        return status_fail(status, REASON_UNAUTHENTICATED,
                           "the client certificate is not valid: %s", choice->issuer.problem);
    }
    struct selector selector = {SELECTOR_CERTIFICATE, .name = certificate->common_name,
                                .issuer_hash = choice->issuer.key_hash};
    if (directory_select_keyspace(directory, selector) == NULL) {
        selector.name = SELECTOR_ANY_NAME;
    }
    choice->is_by_certificate = directory_select_keyspace(directory, selector) != NULL;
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

/* Never zero. */
static uint64_t digest_selector(const StoredCertificate *selector)
{
    uint64_t seed = checksum_hash64(slice_from_field(selector->issuer_hash), 0);
    return checksum_hash64(slice_from_text(selector->name), seed) | 1;
}

/* The one that has the name, else the one for any name, else some other of that issuer, or NULL. */
static const StoredCertificate *find_nearest(const StoredSelectors *all, const uint8_t *issuer_hash,
                                             const char *name)
{
    const StoredCertificate *nearest = NULL;
    for (size_t i = 0; all != NULL && i < all->n_certificates; i++) {
        const StoredCertificate *selector = all->certificates[i];
        if (memcmp(selector->issuer_hash.data, issuer_hash, SHA256_BYTES) != 0) {
            continue;
        }
        if (strcmp(selector->name, name) == 0) {
            return selector;
        }
        if (nearest == NULL || strcmp(selector->name, SELECTOR_ANY_NAME) == 0) {
            nearest = selector;
        }
    }
    return nearest;
}

const char *etcd_weigh_certificate(const struct etcd_choice *choice,
                                   const struct etcd_certificate *certificate,
                                   struct etcd_visitor *visitor)
{
    if (certificate == NULL) {
        return NULL;
    }
    if (!choice->issuer.is_known) {
        return certificate->login != NULL ? certificate->common_name : NULL;
    }
    /* Or one control plane's authority could make a `root` for another. */
    const StoredCertificate *selector = find_nearest(
        choice->keyspace->selectors, choice->issuer.key_hash, certificate->common_name);
    if (selector == NULL) {
        return NULL;
    }
    visitor->selector_digest = digest_selector(selector);
    visitor->is_selected_certificate = choice->is_by_certificate;
    return certificate->common_name;
}

static bool has_selector(const StoredSelectors *all, uint64_t digest)
{
    for (size_t i = 0; all != NULL && i < all->n_certificates; i++) {
        if (digest_selector(all->certificates[i]) == digest) {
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
    return !access_is_enforced(router) || visitor->is_selected_certificate ||
           etcd_user_is_proven(router, keyspace->id, visitor->user);
}
