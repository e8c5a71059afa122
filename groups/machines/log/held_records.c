/* Walks the offset map and the stored entries side by side. */
#include "groups/machines/log/held_records.h"

#include <inttypes.h>

#include "base/fatal.h"
#include "base/macros.h"
#include "groups/machines/log/log_command.h"
#include "groups/machines/stored_entries.h"

/* Any number of refused proposals and ticks may lie between two records. */
enum { MAX_SCANNED_BYTES = 16 * MIB, ENTRY_COST_BYTES = 512 };

struct walk {
    const struct offset_map *map;
    uint64_t from_offset;
    held_record_visitor *visit;
    void *context;
    struct span_cursor spans;
    const struct log_span *span; /* The next to visit, or NULL when the walk is over. */
    size_t scanned_bytes;
};

static void require_found(const struct walk *walk, bool found)
{
    if (!found) {
        fatal_stop(FATAL_DAMAGED,
                   "the log of group %" PRIu64 " lacks the records of entry %" PRIu64,
                   walk->map->context->group_id, walk->span->index);
    }
}

static bool visit_span(const struct walk *walk, const struct raft_entry *entry)
{
    struct reader command = reader_make(raft_entry_get_body(entry));
    reader_take(&command, walk->span->body_position);
    struct held_record record = {.start = walk->span->start, .clock_ms = entry->clock_ms};
    while (record.start.offset < walk->span->end.offset) {
        struct log_operation proposal;
        require_found(walk, log_operation_take(&command, &proposal));
        record.wall_ms = log_proposal_get_time(&proposal, entry);
        record.proposal_bytes = proposal.data.size;
        for (struct reader records = reader_make(proposal.data); records.rest.size > 0;) {
            record.data = reader_take_sized(&records);
            if (record.start.offset >= walk->from_offset && !walk->visit(walk->context, &record)) {
                return false;
            }
            record.proposal_bytes = 0;
            record.start.offset++;
            record.start.bytes += record.data.size;
        }
    }
    require_found(walk, record.start.offset == walk->span->end.offset &&
                            record.start.bytes == walk->span->end.bytes);
    return true;
}

static bool visit_entry(void *context, struct raft_entry *entry)
{
    struct walk *walk = context;
    while (walk->span != NULL && walk->span->index == entry->index) {
        walk->span = visit_span(walk, entry) ? span_cursor_next(&walk->spans) : NULL;
    }
    walk->scanned_bytes += entry->body_size + ENTRY_COST_BYTES;
    if (walk->scanned_bytes >= MAX_SCANNED_BYTES) {
        walk->span = NULL;
    }
    return walk->span != NULL;
}

/* Where the unsynced entries begin, the store may still have those that they replace. */
static bool is_stored(const struct machine_context *context, uint64_t index)
{
    return context->unsynced.count == 0 || index < context->unsynced.items[0]->index;
}

static bool visit_stored_entry(void *context, struct raft_entry *entry)
{
    const struct walk *walk = context;
    return visit_entry(context, entry) && is_stored(walk->map->context, entry->index + 1);
}

static void visit_entries(struct walk *walk)
{
    const struct machine_context *context = walk->map->context;
    if (is_stored(context, walk->span->index)) {
        stored_entries_visit(context->log_store, context->log, walk->span->index,
                             visit_stored_entry, walk);
    }
    for (size_t i = 0; i < context->unsynced.count && walk->span != NULL; i++) {
        if (context->unsynced.items[i]->index >= walk->span->index) {
            visit_entry(walk, context->unsynced.items[i]);
        }
    }
}

void held_records_visit(const struct offset_map *map, uint64_t from_offset,
                        held_record_visitor *visit, void *context)
{
    struct walk walk = {.map = map, .from_offset = from_offset, .visit = visit, .context = context};
    span_cursor_open(&walk.spans, map, from_offset);
    walk.span = span_cursor_next(&walk.spans);
    if (walk.span != NULL) {
        visit_entries(&walk);
        require_found(&walk, walk.span == NULL);
    }
    span_cursor_close(&walk.spans);
}
