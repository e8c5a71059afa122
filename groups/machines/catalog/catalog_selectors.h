/* What leads a caller of the etcd API to a keyspace. Each selector has a key, which no other has.
 */
#pragma once

#include "base/sha256.h"
#include "flotilla/disk/v1/catalog.pb-c.h"
#include "groups/common/status.h"

typedef Flotilla__Disk__V1__EtcdSelectors StoredSelectors;
typedef Flotilla__Disk__V1__EtcdCertificate StoredCertificate;

enum {
    SELECTORS_PER_KIND = 16,
    SELECTOR_MAX_NAME_BYTES = 255,
    SELECTOR_MAX_ISSUER_BYTES = 8192,
};

/* In place of a certificate's name. */
#define SELECTOR_ANY_NAME "*"

/* The values are stored. */
enum selector_kind {
    SELECTOR_SERVER_NAME = 1,
    SELECTOR_CERTIFICATE = 2,
    SELECTOR_USER = 3,
    SELECTOR_PORT = 4,
};

struct selector {
    enum selector_kind kind;
    const char *name;           /* NULL for a port. */
    const uint8_t *issuer_hash; /* Of a certificate: SHA256_BYTES. */
    const char *issuer;         /* Likewise, and no part of its key. */
    uint16_t port;
};

struct selector_key {
    size_t size;
    uint8_t bytes[1 + SHA256_BYTES + SELECTOR_MAX_NAME_BYTES];
};

/* Fills `key`, and returns its bytes: none if the name is too long for any selector. */
struct slice selector_make_key(struct selector selector, struct selector_key *key);

/* Both take NULL for none. The selectors have been checked. */
size_t selectors_count(const StoredSelectors *all);
struct selector selectors_get(const StoredSelectors *all, size_t position);

/* Takes NULL. Certificates that are only to be removed need no issuer. */
bool catalog_check_selectors(const StoredSelectors *all, bool needs_issuers, struct status *status);
