/* Checks selectors, and gives them to keyspaces. The store keeps the index of their owners. */
#include "groups/machines/catalog/catalog_selectors.h"

#include <ctype.h>
#include <stdio.h>

#include "base/message.h"
#include "base/utf8.h"
#include "groups/machines/catalog/catalog_actions.h"

struct slice selector_make_key(struct selector selector, struct selector_key *key)
{
    uint8_t port[] = {(uint8_t)(selector.port >> 8), (uint8_t)selector.port};
    struct slice name = selector.kind == SELECTOR_PORT ? slice_make(port, sizeof port)
                                                       : slice_from_text(selector.name);
    if (name.size > SELECTOR_MAX_NAME_BYTES) {
        return SLICE_EMPTY;
    }
    key->size = 0;
    key->bytes[key->size++] = (uint8_t)selector.kind;
    if (selector.kind == SELECTOR_CERTIFICATE) {
        memcpy(key->bytes + key->size, selector.issuer_hash, SHA256_BYTES);
        key->size += SHA256_BYTES;
    }
    for (size_t i = 0; i < name.size; i++) {
        key->bytes[key->size++] =
            selector.kind == SELECTOR_SERVER_NAME ? (uint8_t)tolower(name.data[i]) : name.data[i];
    }
    return slice_make(key->bytes, key->size);
}

size_t selectors_count(const StoredSelectors *all)
{
    return all != NULL ? all->n_server_names + all->n_certificates + all->n_users + (all->port != 0)
                       : 0;
}

struct selector selectors_get(const StoredSelectors *all, size_t position)
{
    if (position < all->n_server_names) {
        return (struct selector){SELECTOR_SERVER_NAME, .name = all->server_names[position]};
    }
    position -= all->n_server_names;
    if (position < all->n_certificates) {
        const StoredCertificate *certificate = all->certificates[position];
        return (struct selector){SELECTOR_CERTIFICATE, .name = certificate->name,
                                 .issuer_hash = certificate->issuer_hash.data,
                                 .issuer = certificate->issuer};
    }
    position -= all->n_certificates;
    return position < all->n_users ? (struct selector){SELECTOR_USER, .name = all->users[position]}
                                   : (struct selector){SELECTOR_PORT, .port = (uint16_t)all->port};
}

/* ---- Checks ---- */

static bool check_server_name(const char *name, struct status *status)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.");
    if (size == 0 || size > SELECTOR_MAX_NAME_BYTES || name[size] != '\0' || name[0] == '.' ||
        name[size - 1] == '.') {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "a server name is a host name of 1 to %d letters, digits, '-', '_' and "
                           "inner dots, with no port",
                           SELECTOR_MAX_NAME_BYTES);
    }
    return strspn(name, "0123456789.") < size ||
           status_fail(status, REASON_INVALID_ARGUMENT,
                       "'%s' is an address, which TLS clients never send as a server name", name);
}

static bool check_certificate(const StoredCertificate *certificate, bool needs_issuer,
                              struct status *status)
{
    struct slice name = slice_from_text(certificate->name);
    if (name.size == 0 || name.size > SELECTOR_MAX_NAME_BYTES || !utf8_is_valid(name)) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "a certificate's name is 1 to %d bytes of UTF-8, or " SELECTOR_ANY_NAME
                           " for any",
                           SELECTOR_MAX_NAME_BYTES);
    }
    size_t issuer_bytes = strlen(certificate->issuer);
    return (certificate->issuer_hash.len == SHA256_BYTES && (issuer_bytes > 0 || !needs_issuer) &&
            issuer_bytes <= SELECTOR_MAX_ISSUER_BYTES) ||
           status_fail(
               status, REASON_INVALID_ARGUMENT,
               "a certificate needs that of its issuer, in PEM form and of at most %d bytes",
               SELECTOR_MAX_ISSUER_BYTES);
}

static bool check_counts(const StoredSelectors *all, struct status *status)
{
    return MAX(all->n_server_names, MAX(all->n_certificates, all->n_users)) <= SELECTORS_PER_KIND ||
           status_fail(status, REASON_INVALID_ARGUMENT,
                       "a keyspace has at most %d each of server names, certificates and users",
                       SELECTORS_PER_KIND);
}

bool catalog_check_selectors(const StoredSelectors *all, bool needs_issuers, struct status *status)
{
    if (all == NULL) {
        return true;
    }
    bool sound = check_counts(all, status);
    for (size_t i = 0; sound && i < all->n_server_names; i++) {
        sound = check_server_name(all->server_names[i], status);
    }
    for (size_t i = 0; sound && i < all->n_certificates; i++) {
        sound = check_certificate(all->certificates[i], needs_issuers, status);
    }
    for (size_t i = 0; sound && i < all->n_users; i++) {
        sound = catalog_check_name("user", all->users[i], status);
    }
    return sound && (all->port <= UINT16_MAX || status_fail(status, REASON_INVALID_ARGUMENT,
                                                            "a port is at most %d", UINT16_MAX));
}

/* ---- Changes ---- */

struct description {
    char text[SELECTOR_MAX_NAME_BYTES + 64];
};

static struct description describe(struct selector selector)
{
    struct description description;
    if (selector.kind == SELECTOR_PORT) {
        (void)snprintf(description.text, sizeof description.text, "port %u", selector.port);
    } else {
        const char *kind = selector.kind == SELECTOR_SERVER_NAME ? "server name" : "user";
        (void)snprintf(description.text, sizeof description.text, "%s '%s'",
                       selector.kind == SELECTOR_CERTIFICATE ? "that issuer's name" : kind,
                       selector.name);
    }
    return description;
}

static bool contains(const StoredSelectors *all, struct selector wanted)
{
    struct selector_key keys[2];
    struct slice key = selector_make_key(wanted, &keys[0]);
    for (size_t i = 0; i < selectors_count(all); i++) {
        if (slice_equal(key, selector_make_key(selectors_get(all, i), &keys[1]))) {
            return true;
        }
    }
    return false;
}

/* With room for what a keyspace has, and as much again. */
static StoredSelectors *create_selectors(struct arena *arena)
{
    size_t room = (size_t)2 * SELECTORS_PER_KIND;
    StoredSelectors *all = message_create(&flotilla__disk__v1__etcd_selectors__descriptor, arena);
    all->server_names = ARENA_ARRAY(arena, char *, room);
    all->certificates = ARENA_ARRAY(arena, StoredCertificate *, room);
    all->users = ARENA_ARRAY(arena, char *, room);
    return all;
}

static void add(StoredSelectors *all, struct selector selector, struct arena *arena)
{
    if (selector.kind == SELECTOR_PORT) {
        all->port = selector.port;
        return;
    }
    char *name = arena_string(arena, selector.name);
    if (selector.kind == SELECTOR_USER) {
        all->users[all->n_users++] = name;
    } else if (selector.kind == SELECTOR_SERVER_NAME) {
        for (char *letter = name; *letter != '\0'; letter++) {
            *letter = (char)tolower(*letter);
        }
        all->server_names[all->n_server_names++] = name;
    } else {
        StoredCertificate *certificate =
            message_create(&flotilla__disk__v1__etcd_certificate__descriptor, arena);
        certificate->issuer_hash = slice_to_field(slice_make(selector.issuer_hash, SHA256_BYTES));
        certificate->name = name;
        certificate->issuer = (char *)selector.issuer;
        all->certificates[all->n_certificates++] = certificate;
    }
}

static bool check_free(struct catalog_action *action, uint64_t keyspace_id,
                       struct selector selector)
{
    uint64_t owner_id = catalog_store_find_selector_owner(action->store, selector);
    return owner_id == 0 || owner_id == keyspace_id ||
           status_fail(action->status, REASON_ALREADY_EXISTS,
                       "keyspace '%s' has %s; take it from there first",
                       catalog_store_get_keyspace(action->store, owner_id)->name,
                       describe(selector).text);
}

bool catalog_check_has_selectors(const Flotilla__Disk__V1__CatalogKeyspace *keyspace,
                                 const StoredSelectors *wanted, enum reason reason,
                                 struct status *status)
{
    for (size_t i = 0; i < selectors_count(wanted); i++) {
        struct selector selector = selectors_get(wanted, i);
        if (!contains(keyspace->selectors, selector)) {
            return status_fail(status, reason, "keyspace '%s' exists, but does not have %s",
                               keyspace->name, describe(selector).text);
        }
    }
    return true;
}

bool catalog_edit_selectors(struct catalog_action *action,
                            Flotilla__Disk__V1__CatalogKeyspace *keyspace,
                            const StoredSelectors *removed, const StoredSelectors *added)
{
    struct arena *arena = action->store->arena;
    if (!keyspace->spec->etcd && selectors_count(added) > 0) {
        return status_fail(action->status, REASON_INVALID_ARGUMENT,
                           "only a keyspace that was made with `etcd` takes selectors");
    }
    StoredSelectors *all = create_selectors(arena);
    for (size_t i = 0; i < selectors_count(keyspace->selectors); i++) {
        struct selector selector = selectors_get(keyspace->selectors, i);
        if (!contains(removed, selector) && !contains(added, selector)) {
            add(all, selector, arena);
        }
    }
    for (size_t i = 0; i < selectors_count(added); i++) {
        struct selector selector = selectors_get(added, i);
        if (!check_free(action, keyspace->id, selector)) {
            return false;
        }
        if (!contains(all, selector)) {
            add(all, selector, arena);
        }
    }
    keyspace->selectors = selectors_count(all) > 0 ? all : NULL;
    return check_counts(all, action->status);
}

bool catalog_change_selectors(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__ChangeSelectors *change =
        action->command->change_selectors;
    struct status *status = action->status;
    Flotilla__Disk__V1__CatalogKeyspace *keyspace =
        catalog_store_get_keyspace(action->store, change->keyspace_id);
    if (keyspace == NULL) {
        return status_fail(status, REASON_NOT_FOUND, "the keyspace has just been deleted");
    }
    if (keyspace->source->staged != NULL) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "a restore is still filling the keyspace");
    }
    if (!catalog_check_selectors(change->removed, false, status) ||
        !catalog_check_selectors(change->added, true, status) ||
        /* A slip in a name must not pass for a removal. */
        !catalog_check_has_selectors(keyspace, change->removed, REASON_NOT_FOUND, status) ||
        !catalog_edit_selectors(action, keyspace,
                                change->clears ? keyspace->selectors : change->removed,
                                change->added)) {
        return false;
    }
    catalog_store_update_keyspace(action->store, keyspace);
    action->result->id = keyspace->id;
    return true;
}
