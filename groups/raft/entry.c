/* Makes, checks and shares entries. */
#include "groups/raft/entry.h"

#include <endian.h>

#include "base/checksum.h"

static uint64_t compute_chain(const struct raft_entry *entry)
{
    const uint64_t fields[] = {
        htole64(entry->kind),      htole64(entry->payload_version),
        htole64(entry->body_crc),  htole64(entry->index),
        htole64(entry->term),      htole64(entry->clock_ms),
        htole64(entry->wall_ms),   htole64(entry->previous_chain),
        htole64(entry->body_size),
    };
    return checksum_hash64(slice_make(fields, sizeof(fields)), 0);
}

struct raft_entry *raft_entry_create(const struct raft_entry *header, struct slice body)
{
    struct raft_entry *entry = alloc_bytes(sizeof(*entry) + body.size);
    atomic_init(&entry->references, 1);
    entry->kind = header->kind;
    entry->payload_version = header->payload_version;
    entry->body_crc = header->body_crc;
    entry->index = header->index;
    entry->term = header->term;
    entry->clock_ms = header->clock_ms;
    entry->wall_ms = header->wall_ms;
    entry->previous_chain = header->previous_chain;
    entry->body_size = body.size;
    entry->chain = compute_chain(entry);
    slice_copy_to(body, entry->body);
    return entry;
}

struct raft_entry *raft_entry_retain(struct raft_entry *entry)
{
    atomic_fetch_add_explicit(&entry->references, 1, memory_order_relaxed);
    return entry;
}

void raft_entry_release(struct raft_entry *entry)
{
    if (atomic_fetch_sub_explicit(&entry->references, 1, memory_order_acq_rel) == 1) {
        free(entry);
    }
}

void raft_entries_free(struct raft_entries *entries)
{
    for (size_t i = 0; i < entries->count; i++) {
        raft_entry_release(entries->items[i]);
    }
    VECTOR_FREE(entries);
}

bool raft_entry_is_intact(const struct raft_entry *entry)
{
    return entry->chain == compute_chain(entry) &&
           entry->body_crc == checksum_crc32c(raft_entry_get_body(entry));
}
