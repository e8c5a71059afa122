/* Whom this node knows, and so whom it hears: the newest record of each node, and which process
 * runs as it. All threads share one roster. */
#pragma once

#include "base/vector.h"
#include "flotilla/disk/v1/catalog.pb-c.h"
#include "flotilla/peer/v1/transport.pb-c.h"
#include "groups/common/status.h"
#include "rpc/address.h"
#include "server/peers/certificate.h"

enum {
    /* A process that has been silent for this long gives way to another with its identity. */
    ROSTER_SILENCE_MS = 1000,
    ROSTER_ADDRESS_BYTES = RPC_MAX_HOST_BYTES + sizeof "[]:65535",
};

/* Copies what it needs of the admission, whose nodes must include this one. */
struct roster *roster_create(const Flotilla__Disk__V1__Admission *admission, uint64_t cluster_id,
                             size_t loop_count);

/* Once every loop that uses it has ended. */
void roster_destroy(struct roster *roster);

/* Copies a record from the catalog, unless it has one as new. Every loop may tell it every one. */
void roster_learn(struct roster *roster, const Flotilla__Disk__V1__CatalogNode *node);

/* Those that are neither retired nor denied, this one included. */
size_t roster_count_nodes(struct roster *roster);

/* ---- This node ---- */

enum standing { STANDING_MEMBER, STANDING_RETIRED, STANDING_DENIED };

struct roster_self {
    Flotilla__Peer__V1__Sender sender; /* Without an address. */
    enum standing standing;
    struct pin_set pins;
};

struct roster_self roster_get_self(struct roster *roster);

/* ---- Loops ---- */

/* `wake` runs on any thread, with the roster locked, when a contact or a pass may have changed. */
struct roster_watcher {
    void (*wake)(struct roster_watcher *watcher);
    /* Of the oldest credentials with which the loop has a link. The roster guards it. */
    uint64_t oldest_generation;
};

void roster_add_watcher(struct roster *roster, struct roster_watcher *watcher);
void roster_remove_watcher(struct roster *roster, struct roster_watcher *watcher);
void roster_report_generation(struct roster *roster, struct roster_watcher *watcher,
                              uint64_t oldest_generation);
uint64_t roster_get_oldest_generation(struct roster *roster);

/* Another node that should have a link. */
struct contact {
    uint64_t node_id;
    char name[LIMIT_NAME_BYTES + 1];
    char address[ROSTER_ADDRESS_BYTES];
    char told_address[ROSTER_ADDRESS_BYTES]; /* Where it says it is, if that is elsewhere. */
    uint64_t news;                           /* Changes when dialling again is worth it. */
    bool is_in_catalog;
};

typedef VECTOR(struct contact) contact_list;

/* Appends them. */
void roster_list_contacts(struct roster *roster, contact_list *contacts);

/* ---- Connections ---- */

/* The right of one process, with one key, to be heard. */
struct pass {
    uint64_t node_id;
    struct pin pin;
    uint64_t tenure;
};

/* Judges a certificate. The reasons are those of Carry in transport.proto. */
bool roster_identify(struct roster *roster, const struct peer_facts *peer, uint64_t *node_id,
                     struct status *status);

/* Also judges what its holder says, which may be NULL. A refusal changes nothing. */
bool roster_admit(struct roster *roster, const struct peer_facts *peer,
                  const Flotilla__Peer__V1__Sender *sender, uint64_t now_ms, struct pass *pass,
                  struct status *status);

/* By the catalog, and not just introduced. */
bool roster_is_pinned(struct roster *roster, const struct pin *pin);

bool roster_is_valid(struct roster *roster, const struct pass *pass);

/* Whether the sender claims a record of this cluster that this node has yet to hear of. */
bool roster_is_behind(struct roster *roster, const Flotilla__Peer__V1__Sender *sender);

/* A process keeps others with its identity out while it has streams here and is heard on them. */
void roster_count_stream(struct roster *roster, const struct pass *pass, bool is_open);
void roster_hear(struct roster *roster, const struct pass *pass, uint64_t now_ms);

/* Each loop counts its link to the process. */
void roster_count_link(struct roster *roster, const struct pass *pass, bool is_up);
bool roster_has_all_links(struct roster *roster, const struct pass *pass);

/* ---- Nodes that the catalog here is too old to have ---- */

bool roster_check_introduction(struct roster *roster, const struct peer_facts *peer,
                               const Flotilla__Peer__V1__Sender *sender, struct status *status);

/* Checks again, and accepts the key until the catalog has a record as new, or until the drop. */
bool roster_introduce(struct roster *roster, const struct peer_facts *peer,
                      const Flotilla__Peer__V1__Sender *sender, struct status *status);

bool roster_has_introductions(struct roster *roster);
void roster_drop_introductions(struct roster *roster);
