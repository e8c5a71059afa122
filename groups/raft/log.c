/* Keeps the entries in memory in one array, so that any stretch can be lent without a copy. */
#include "groups/raft/log.h"

#include "base/assert.h"
#include "base/macros.h"

static struct raft_entry **get_slot(const struct raft_log *log, uint64_t index)
{
    ASSERT(index > log->evicted.index && index <= log->last_index);
    return &log->slots.items[log->spent_slots + (index - log->evicted.index - 1)];
}

static struct raft_base describe(const struct raft_entry *entry)
{
    return (struct raft_base){entry->index, entry->term, entry->chain, entry->clock_ms};
}

/* The bytes in memory of the entries after one index and through another. */
static size_t count_bytes(const struct raft_log *log, uint64_t after, uint64_t through)
{
    size_t bytes = 0;
    for (uint64_t index = MAX(after, log->evicted.index) + 1; index <= through; index++) {
        bytes += raft_entry_get_bytes(*get_slot(log, index));
    }
    return bytes;
}

/* The position in `terms` of the term that holds `index`. */
static size_t find_term(const struct raft_log *log, uint64_t index)
{
    ASSERT(index >= log->base_index && index <= log->last_index);
    size_t position = log->terms.count - 1;
    while (log->terms.items[position].index > index) {
        position--;
    }
    return position;
}

void raft_log_init(struct raft_log *log, const struct raft_base *base, uint64_t commit_index,
                   uint64_t applied_index)
{
    ASSERT(applied_index >= base->index);
    *log = (struct raft_log){
        .base_index = base->index,
        .evicted = *base,
        .last_index = base->index,
        .commit_index = MAX(commit_index, applied_index),
        .durable_index = base->index,
        .applied_index = applied_index,
    };
    VECTOR_PUSH(&log->terms, (struct raft_term_start){base->index, base->term});
}

void raft_log_free(struct raft_log *log)
{
    for (size_t i = log->spent_slots; i < log->slots.count; i++) {
        raft_entry_release(log->slots.items[i]);
    }
    VECTOR_FREE(&log->slots);
    VECTOR_FREE(&log->terms);
}

struct raft_base raft_log_get_last(const struct raft_log *log)
{
    if (log->last_index == log->evicted.index) {
        return log->evicted;
    }
    return describe(*get_slot(log, log->last_index));
}

uint64_t raft_log_get_term(const struct raft_log *log, uint64_t index)
{
    return log->terms.items[find_term(log, index)].term;
}

bool raft_log_holds(const struct raft_log *log, uint64_t index, uint64_t term)
{
    return index < log->base_index ||
           (index <= log->last_index && raft_log_get_term(log, index) == term);
}

uint64_t raft_log_find_chain(const struct raft_log *log, uint64_t index)
{
    if (index < log->evicted.index || index > log->last_index) {
        return 0;
    }
    return index == log->evicted.index ? log->evicted.chain : (*get_slot(log, index))->chain;
}

uint64_t raft_log_skip_later_terms(const struct raft_log *log, uint64_t index, uint64_t term)
{
    index = MAX(log->base_index, MIN(index, log->last_index));
    for (size_t position = find_term(log, index); log->terms.items[position].term > term;
         position--) {
        if (position == 0) {
            return log->base_index;
        }
        index = log->terms.items[position].index - 1;
    }
    return index;
}

struct raft_batch raft_log_view(const struct raft_log *log, uint64_t index)
{
    if (index <= log->evicted.index || index > log->last_index) {
        return (struct raft_batch){0};
    }
    return (struct raft_batch){get_slot(log, index), log->last_index - index + 1};
}

void raft_log_append(struct raft_log *log, struct raft_entry *entry)
{
    struct raft_base last = raft_log_get_last(log);
    ASSERT(entry->index == last.index + 1 && entry->term >= last.term);
    ASSERT(entry->previous_chain == last.chain);
    if (entry->term > last.term) {
        VECTOR_PUSH(&log->terms, (struct raft_term_start){entry->index, entry->term});
    }
    if (log->spent_slots > log->slots.count / 2) {
        log->slots.count -= log->spent_slots;
        memmove(log->slots.items, log->slots.items + log->spent_slots,
                log->slots.count * sizeof(struct raft_entry *));
        log->spent_slots = 0;
    }
    VECTOR_PUSH(&log->slots, entry);
    log->last_index++;

    size_t bytes = raft_entry_get_bytes(entry);
    log->bytes += bytes;
    log->unsynced_bytes += bytes;
    log->unapplied_bytes += entry->index > log->applied_index ? bytes : 0;
}

void raft_log_truncate(struct raft_log *log, uint64_t index)
{
    ASSERT(index > log->commit_index && index <= log->last_index);
    log->terms.count = find_term(log, index - 1) + 1;
    for (; log->last_index >= index; log->last_index--) {
        struct raft_entry *entry = log->slots.items[--log->slots.count];
        size_t bytes = raft_entry_get_bytes(entry);
        log->bytes -= bytes;
        log->unapplied_bytes -= bytes;
        log->unsynced_bytes -= entry->index > log->durable_index ? bytes : 0;
        raft_entry_release(entry);
    }
    log->durable_index = MIN(log->durable_index, log->last_index);
}

void raft_log_mark_durable(struct raft_log *log, uint64_t index)
{
    log->unsynced_bytes -= count_bytes(log, log->durable_index, index);
    log->durable_index = MAX(log->durable_index, index);
}

void raft_log_mark_applied(struct raft_log *log, uint64_t index)
{
    ASSERT(index <= log->commit_index);
    log->unapplied_bytes -= count_bytes(log, log->applied_index, index);
    log->applied_index = MAX(log->applied_index, index);
}

static void evict_first(struct raft_log *log)
{
    struct raft_entry *entry = *get_slot(log, log->evicted.index + 1);
    size_t bytes = raft_entry_get_bytes(entry);
    log->bytes -= bytes;
    log->unapplied_bytes -= entry->index > log->applied_index ? bytes : 0;
    log->evicted = describe(entry);
    log->spent_slots++;
    raft_entry_release(entry);
}

void raft_log_evict(struct raft_log *log, uint64_t unneeded_index, size_t max_applied_bytes,
                    size_t max_unapplied_bytes)
{
    while (log->evicted.index < MIN(log->commit_index, log->durable_index)) {
        uint64_t index = log->evicted.index + 1;
        bool stays =
            index > log->applied_index
                ? log->unapplied_bytes <= max_unapplied_bytes
                : index > unneeded_index && log->bytes - log->unapplied_bytes <= max_applied_bytes;
        if (stays) {
            return;
        }
        evict_first(log);
    }
}

void raft_log_trim(struct raft_log *log, uint64_t base_index)
{
    ASSERT(base_index <= log->applied_index);
    while (log->evicted.index < base_index) {
        evict_first(log);
    }
    size_t first = find_term(log, base_index);
    log->terms.count -= first;
    memmove(log->terms.items, log->terms.items + first,
            log->terms.count * sizeof(struct raft_term_start));
    log->base_index = base_index;
}

void raft_log_shrink(struct raft_log *log)
{
    if (log->evicted.index == log->last_index) {
        VECTOR_FREE(&log->slots);
        log->spent_slots = 0;
    }
}
