/* Fills a page up to its bounds, but with at least one record. */
#include "groups/machines/log/log_pages.h"

#include <inttypes.h>

#include "groups/common/limits.h"
#include "groups/machines/log/held_records.h"

enum { MAX_PAGE_BYTES = LIMIT_REPLY_BYTES - 4 * KIB }; /* The rest is for a reply's other fields. */

struct page {
    struct buffer *bytes;
    struct log_query query;
    uint64_t record_count;
    uint64_t record_bytes;
};

static bool add_to_page(void *context, const struct held_record *record)
{
    struct page *page = context;
    page->record_count++;
    page->record_bytes += record->data.size;
    bool fits =
        page->record_bytes + page->record_count * LOG_RECORD_OVERHEAD_BYTES <= MAX_PAGE_BYTES &&
        (page->query.max_bytes == 0 || page->record_bytes <= page->query.max_bytes);
    if (fits || page->record_count == 1) {
        log_page_append_record((struct log_page_record){record->wall_ms, record->data},
                               page->bytes);
    }
    return fits && page->record_count != page->query.limit;
}

void log_read_page(const struct log_state *log, const struct log_query *query,
                   struct machine_result *result)
{
    const struct offset_map *map = &log->map;
    const struct log_upload *checkpoint = &log->checkpoints.current;
    bool covered = checkpoint->number != 0 && checkpoint->next_offset >= map->oldest.offset;
    bool offers_checkpoint = covered && query->allows_checkpoint;
    uint64_t start = offers_checkpoint ? 0 : map->oldest.offset;
    struct log_page_head head = {.oldest_offset = map->oldest.offset,
                                 .end_offset = map->end.offset,
                                 .first_offset = query->has_offset ? query->offset : start};
    if (head.first_offset >= head.oldest_offset) {
        log_page_append_head(&head, &result->body);
        struct page page = {.bytes = &result->body, .query = *query};
        held_records_visit(map, head.first_offset, add_to_page, &page);
    } else if (offers_checkpoint) {
        head.checkpoint_offset = checkpoint->next_offset;
        head.checkpoint_bytes = checkpoint->bytes;
        head.checkpoint_hash = slice_make(log->checkpoints.sha256, LOG_CHECKPOINT_HASH_BYTES);
        log_page_append_head(&head, &result->body);
    } else if (covered) {
        status_fail(&result->status, REASON_COMPACTED,
                    "the records asked for were removed; load the checkpoint for offset %" PRIu64
                    ", and read on from there; the oldest offset is %" PRIu64,
                    checkpoint->next_offset, head.oldest_offset);
    } else {
        status_fail(&result->status, REASON_COMPACTED,
                    "the records asked for were removed; the oldest offset is %" PRIu64,
                    head.oldest_offset);
    }
}
