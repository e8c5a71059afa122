/* Keeps the records, and tells the loops of changes. */
#include <stdio.h>

#include "base/assert.h"
#include "server/peers/roster_parts.h"
#include "server/runtime/system.h"

struct roster_entry *roster_find_node(const struct roster *roster, uint64_t node_id)
{
    struct roster_entry *entry = NULL;
    HASH_FIND_U64(roster->entries, &node_id, entry);
    return entry;
}

struct roster_entry *roster_find_or_add(struct roster *roster, uint64_t node_id)
{
    struct roster_entry *entry = roster_find_node(roster, node_id);
    if (entry == NULL) {
        entry = ALLOC(struct roster_entry);
        entry->contact.node_id = node_id;
        HASH_ADD_U64(roster->entries, contact.node_id, entry);
    }
    return entry;
}

void roster_spread_news(struct roster *roster, struct roster_entry *entry)
{
    if (entry != NULL) {
        entry->contact.news++;
    }
    VECTOR_FOREACH (watcher, &roster->watchers) {
        (*watcher)->wake(*watcher);
    }
}

static void copy_record(const Flotilla__Disk__V1__CatalogNode *node, struct roster_entry *entry)
{
    struct contact *contact = &entry->contact;
    contact->is_in_catalog = true;
    snprintf(contact->name, sizeof contact->name, "%s", node->name);
    snprintf(contact->address, sizeof contact->address, "%s", node->peer_address);
    if (strcmp(contact->told_address, contact->address) == 0) {
        contact->told_address[0] = '\0';
    }
    entry->incarnation = node->incarnation;
    entry->revision = node->revision;
    bool is_retired = node->state == FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED;
    entry->standing = node->denied ? STANDING_DENIED
                      : is_retired ? STANDING_RETIRED
                                   : STANDING_MEMBER;
    entry->pins.count = 0;
    for (size_t i = 0; i < MIN(node->n_pins, PIN_SET_MAX); i++) {
        if (node->pins[i].len == PIN_BYTES) {
            memcpy(entry->pins.pins[entry->pins.count++].bytes, node->pins[i].data, PIN_BYTES);
        }
    }
}

static void drop_introduction(struct roster *roster, struct roster_entry *entry)
{
    if (entry->introduced_revision != 0) {
        entry->introduced_revision = 0;
        roster->introduction_count--;
    }
}

void roster_learn(struct roster *roster, const Flotilla__Disk__V1__CatalogNode *node)
{
    pthread_mutex_lock(&roster->lock);
    struct roster_entry *entry = roster_find_or_add(roster, node->id);
    if (!entry->contact.is_in_catalog || node->revision > entry->revision) {
        bool is_other_node =
            node->incarnation != entry->incarnation || strcmp(node->name, entry->contact.name) != 0;
        copy_record(node, entry);
        if (is_other_node || entry->standing != STANDING_MEMBER ||
            node->revision >= entry->introduced_revision) {
            drop_introduction(roster, entry);
        }
        roster->highest_id = MAX(roster->highest_id, node->id);
        roster_spread_news(roster, entry);
    }
    pthread_mutex_unlock(&roster->lock);
}

bool roster_has_introductions(struct roster *roster)
{
    pthread_mutex_lock(&roster->lock);
    bool has_any = roster->introduction_count > 0;
    pthread_mutex_unlock(&roster->lock);
    return has_any;
}

void roster_drop_introductions(struct roster *roster)
{
    pthread_mutex_lock(&roster->lock);
    struct roster_entry *entry = NULL;
    struct roster_entry *next = NULL;
    HASH_ITER (hh, roster->entries, entry, next) {
        drop_introduction(roster, entry);
        if (!entry->contact.is_in_catalog) {
            HASH_DEL(roster->entries, entry);
            free(entry);
        }
    }
    roster_spread_news(roster, NULL);
    pthread_mutex_unlock(&roster->lock);
}

struct roster *roster_create(const Flotilla__Disk__V1__Admission *admission, uint64_t cluster_id,
                             size_t loop_count)
{
    struct roster *roster = ALLOC(struct roster);
    pthread_mutex_init(&roster->lock, NULL);
    roster->cluster_id = cluster_id;
    roster->node_id = admission->node_id;
    roster->process_id = system_draw_u64();
    roster->loop_count = loop_count;
    for (size_t i = 0; i < admission->n_nodes; i++) {
        roster_learn(roster, admission->nodes[i]);
    }
    ASSERT(roster_find_node(roster, roster->node_id) != NULL);
    return roster;
}

void roster_destroy(struct roster *roster)
{
    struct roster_entry *entry = roster->entries;
    HASH_CLEAR(hh, roster->entries);
    while (entry != NULL) {
        struct roster_entry *next = entry->hh.next;
        free(entry);
        entry = next;
    }
    VECTOR_FREE(&roster->watchers);
    pthread_mutex_destroy(&roster->lock);
    free(roster);
}

size_t roster_count_nodes(struct roster *roster)
{
    size_t count = 0;
    pthread_mutex_lock(&roster->lock);
    for (const struct roster_entry *entry = roster->entries; entry; entry = entry->hh.next) {
        count += entry->contact.is_in_catalog && entry->standing == STANDING_MEMBER;
    }
    pthread_mutex_unlock(&roster->lock);
    return count;
}

struct roster_self roster_get_self(struct roster *roster)
{
    pthread_mutex_lock(&roster->lock);
    const struct roster_entry *entry = roster_find_node(roster, roster->node_id);
    struct roster_self self = {FLOTILLA__PEER__V1__SENDER__INIT, entry->standing, entry->pins};
    self.sender.cluster_id = roster->cluster_id;
    self.sender.node_id = roster->node_id;
    self.sender.incarnation = entry->incarnation;
    self.sender.revision = entry->revision;
    self.sender.process_id = roster->process_id;
    pthread_mutex_unlock(&roster->lock);
    return self;
}

void roster_list_contacts(struct roster *roster, contact_list *contacts)
{
    pthread_mutex_lock(&roster->lock);
    for (const struct roster_entry *entry = roster->entries; entry; entry = entry->hh.next) {
        if (entry->standing == STANDING_MEMBER && entry->contact.node_id != roster->node_id) {
            VECTOR_PUSH(contacts, entry->contact);
        }
    }
    pthread_mutex_unlock(&roster->lock);
}

void roster_add_watcher(struct roster *roster, struct roster_watcher *watcher)
{
    pthread_mutex_lock(&roster->lock);
    VECTOR_PUSH(&roster->watchers, watcher);
    pthread_mutex_unlock(&roster->lock);
}

void roster_remove_watcher(struct roster *roster, struct roster_watcher *watcher)
{
    pthread_mutex_lock(&roster->lock);
    VECTOR_FOREACH (place, &roster->watchers) {
        if (*place == watcher) {
            *place = roster->watchers.items[--roster->watchers.count];
            break;
        }
    }
    pthread_mutex_unlock(&roster->lock);
}

void roster_report_generation(struct roster *roster, struct roster_watcher *watcher,
                              uint64_t oldest_generation)
{
    pthread_mutex_lock(&roster->lock);
    watcher->oldest_generation = oldest_generation;
    pthread_mutex_unlock(&roster->lock);
}

uint64_t roster_get_oldest_generation(struct roster *roster)
{
    uint64_t oldest = UINT64_MAX;
    pthread_mutex_lock(&roster->lock);
    VECTOR_FOREACH (watcher, &roster->watchers) {
        oldest = MIN(oldest, (*watcher)->oldest_generation);
    }
    pthread_mutex_unlock(&roster->lock);
    return oldest;
}
