/* Decides by the roster who is heard. A node is found by its key, and all else must agree. */
#include <inttypes.h>
#include <stdio.h>

#include "server/peers/roster_parts.h"

typedef Flotilla__Peer__V1__Sender Sender;

/* What the catalog pins comes before what was introduced. */
static struct roster_entry *find_by_pin(const struct roster *roster, const struct pin *pin)
{
    struct roster_entry *introduced = NULL;
    for (struct roster_entry *entry = roster->entries; entry != NULL; entry = entry->hh.next) {
        if (pin_set_has(&entry->pins, pin)) {
            return entry;
        }
        if (entry->introduced_revision != 0 && pin_equal(&entry->introduced_pin, pin)) {
            introduced = entry;
        }
    }
    return introduced;
}

static bool check_entry(const struct roster *roster, const struct roster_entry *entry,
                        const struct peer_facts *peer, struct status *status)
{
    const struct contact *contact = &entry->contact;
    if (entry->standing != STANDING_MEMBER) {
        return status_fail(status, REASON_PERMISSION_DENIED, "node %" PRIu64 " (%s) is %s",
                           contact->node_id, contact->name,
                           entry->standing == STANDING_DENIED ? "denied" : "retired");
    }
    if (strcmp(peer->slot, contact->name) != 0) {
        return status_fail(status, REASON_UNAUTHENTICATED,
                           "the certificate names the wrong slot: its key is that of %s",
                           contact->name);
    }
    return contact->node_id != roster->node_id ||
           status_fail(status, REASON_UNAUTHENTICATED, "both ends have the same node's key");
}

static struct roster_entry *identify(const struct roster *roster, const struct peer_facts *peer,
                                     struct status *status)
{
    struct roster_entry *entry = find_by_pin(roster, &peer->pin);
    if (entry == NULL) {
        status_fail(status, REASON_NOT_FOUND, "the key is not pinned for %s", peer->slot);
        return NULL;
    }
    return check_entry(roster, entry, peer, status) ? entry : NULL;
}

bool roster_identify(struct roster *roster, const struct peer_facts *peer, uint64_t *node_id,
                     struct status *status)
{
    pthread_mutex_lock(&roster->lock);
    const struct roster_entry *entry = identify(roster, peer, status);
    *node_id = entry != NULL ? entry->contact.node_id : 0;
    pthread_mutex_unlock(&roster->lock);
    return entry != NULL;
}

static bool check_form(const struct roster *roster, const Sender *sender, struct status *status)
{
    struct rpc_address address;
    if (sender == NULL || strlen(sender->peer_address) >= ROSTER_ADDRESS_BYTES ||
        !rpc_address_parse(sender->peer_address, &address)) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "the sender must say who it is, and where, as HOST:PORT");
    }
    return sender->cluster_id == roster->cluster_id ||
           status_fail(status, REASON_LINEAGE_MISMATCH,
                       "the two nodes belong to different clusters");
}

static bool check_claims(const struct roster_entry *entry, const Sender *sender,
                         struct status *status)
{
    if (sender->node_id != entry->contact.node_id) {
        return status_fail(status, REASON_UNAUTHENTICATED,
                           "the sender field is forged: the key is that of node %" PRIu64,
                           entry->contact.node_id);
    }
    return sender->incarnation == entry->incarnation ||
           status_fail(status, REASON_UNAUTHENTICATED,
                       "the sender has another data directory than node %" PRIu64 " joined with",
                       entry->contact.node_id);
}

/* A killed process loses its streams at once, and one that lost power is silent for longer than it
 * takes to boot, so neither keeps its successor waiting. */
static bool check_process(const struct roster_entry *entry, const Sender *sender, uint64_t now_ms,
                          struct status *status)
{
    return sender->process_id == entry->process_id || entry->stream_count == 0 ||
           now_ms >= entry->heard_ms + ROSTER_SILENCE_MS ||
           status_fail(status, REASON_ALREADY_EXISTS, "another process is running as %s",
                       entry->contact.name);
}

static void note_sender(struct roster *roster, struct roster_entry *entry, const Sender *sender)
{
    if (entry->tenure == 0 || sender->process_id != entry->process_id) {
        entry->process_id = sender->process_id;
        entry->tenure = ++roster->last_tenure;
        entry->stream_count = entry->link_count = 0;
        roster_spread_news(roster, entry);
    }
    struct contact *contact = &entry->contact;
    const char *told = strcmp(sender->peer_address, contact->address) ? sender->peer_address : "";
    if (strcmp(told, contact->told_address) != 0) {
        snprintf(contact->told_address, sizeof contact->told_address, "%s", told);
        roster_spread_news(roster, entry);
    }
}

bool roster_admit(struct roster *roster, const struct peer_facts *peer, const Sender *sender,
                  uint64_t now_ms, struct pass *pass, struct status *status)
{
    pthread_mutex_lock(&roster->lock);
    struct roster_entry *entry =
        check_form(roster, sender, status) ? identify(roster, peer, status) : NULL;
    bool is_admitted = entry != NULL && check_claims(entry, sender, status) &&
                       check_process(entry, sender, now_ms, status);
    if (is_admitted) {
        note_sender(roster, entry, sender);
        entry->heard_ms = now_ms;
        *pass = (struct pass){entry->contact.node_id, peer->pin, entry->tenure};
    }
    pthread_mutex_unlock(&roster->lock);
    return is_admitted;
}

bool roster_is_pinned(struct roster *roster, const struct pin *pin)
{
    pthread_mutex_lock(&roster->lock);
    const struct roster_entry *entry = find_by_pin(roster, pin);
    bool is_pinned = entry != NULL && pin_set_has(&entry->pins, pin);
    pthread_mutex_unlock(&roster->lock);
    return is_pinned;
}

bool roster_is_behind(struct roster *roster, const Sender *sender)
{
    pthread_mutex_lock(&roster->lock);
    const struct roster_entry *entry = roster_find_node(roster, sender->node_id);
    bool is_behind = entry != NULL && entry->contact.is_in_catalog
                         ? sender->revision > entry->revision
                         : sender->node_id > roster->highest_id && sender->revision > 0;
    pthread_mutex_unlock(&roster->lock);
    return is_behind;
}

/* ---- Passes ---- */

/* NULL if another process has taken over. */
static struct roster_entry *find_holder(const struct roster *roster, const struct pass *pass)
{
    struct roster_entry *entry = roster_find_node(roster, pass->node_id);
    return entry != NULL && entry->tenure == pass->tenure ? entry : NULL;
}

bool roster_is_valid(struct roster *roster, const struct pass *pass)
{
    pthread_mutex_lock(&roster->lock);
    const struct roster_entry *entry = find_holder(roster, pass);
    bool is_valid =
        entry != NULL && entry->standing == STANDING_MEMBER &&
        (pin_set_has(&entry->pins, &pass->pin) || find_by_pin(roster, &pass->pin) == entry);
    pthread_mutex_unlock(&roster->lock);
    return is_valid;
}

void roster_count_stream(struct roster *roster, const struct pass *pass, bool is_open)
{
    pthread_mutex_lock(&roster->lock);
    struct roster_entry *entry = find_holder(roster, pass);
    if (entry != NULL && !is_open) {
        entry->stream_count--;
    } else if (entry != NULL && entry->stream_count++ == 0) {
        roster_spread_news(roster, entry);
    }
    pthread_mutex_unlock(&roster->lock);
}

void roster_hear(struct roster *roster, const struct pass *pass, uint64_t now_ms)
{
    pthread_mutex_lock(&roster->lock);
    struct roster_entry *entry = find_holder(roster, pass);
    if (entry != NULL) {
        entry->heard_ms = now_ms;
    }
    pthread_mutex_unlock(&roster->lock);
}

void roster_count_link(struct roster *roster, const struct pass *pass, bool is_up)
{
    pthread_mutex_lock(&roster->lock);
    struct roster_entry *entry = find_holder(roster, pass);
    if (entry != NULL) {
        entry->link_count = is_up ? entry->link_count + 1 : entry->link_count - 1;
    }
    pthread_mutex_unlock(&roster->lock);
}

bool roster_has_all_links(struct roster *roster, const struct pass *pass)
{
    pthread_mutex_lock(&roster->lock);
    const struct roster_entry *entry = find_holder(roster, pass);
    bool has_all = entry != NULL && entry->link_count >= roster->loop_count;
    pthread_mutex_unlock(&roster->lock);
    return has_all;
}

/* ---- Introductions ---- */

static bool check_introduction(const struct roster *roster, const struct peer_facts *peer,
                               const Sender *sender, struct status *status)
{
    if (!peer->proved_secret) {
        return status_fail(status, REASON_UNAUTHENTICATED,
                           "an introduction needs a proof of the secret, made on its connection");
    }
    if (!check_form(roster, sender, status)) {
        return false;
    }
    const struct roster_entry *by_key = find_by_pin(roster, &peer->pin);
    const struct roster_entry *by_id = roster_find_node(roster, sender->node_id);
    const struct roster_entry *entry = by_key != NULL ? by_key : by_id;
    if (entry != NULL &&
        !(check_entry(roster, entry, peer, status) && check_claims(entry, sender, status))) {
        return false;
    }
    /* Ids only rise, so one that the catalog has passed over was retired before this node came. */
    if (entry != NULL ? sender->revision <= entry->revision
                      : sender->node_id <= roster->highest_id || sender->revision == 0) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "the record that it hands over is not newer than the catalog here");
    }
    return roster->introduction_count < LIMIT_NODES ||
           status_fail(status, REASON_OVERLOADED, "%d nodes have been introduced already",
                       LIMIT_NODES);
}

bool roster_check_introduction(struct roster *roster, const struct peer_facts *peer,
                               const Sender *sender, struct status *status)
{
    pthread_mutex_lock(&roster->lock);
    bool is_acceptable = check_introduction(roster, peer, sender, status);
    pthread_mutex_unlock(&roster->lock);
    return is_acceptable;
}

bool roster_introduce(struct roster *roster, const struct peer_facts *peer, const Sender *sender,
                      struct status *status)
{
    pthread_mutex_lock(&roster->lock);
    bool is_acceptable = check_introduction(roster, peer, sender, status);
    if (is_acceptable) {
        struct roster_entry *entry = roster_find_or_add(roster, sender->node_id);
        struct contact *contact = &entry->contact;
        if (!contact->is_in_catalog) {
            snprintf(contact->name, sizeof contact->name, "%s", peer->slot);
            snprintf(contact->address, sizeof contact->address, "%s", sender->peer_address);
            entry->incarnation = sender->incarnation;
        }
        roster->introduction_count += entry->introduced_revision == 0;
        entry->introduced_revision = sender->revision;
        entry->introduced_pin = peer->pin;
        roster_spread_news(roster, entry);
    }
    pthread_mutex_unlock(&roster->lock);
    return is_acceptable;
}
