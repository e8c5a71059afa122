/* Stores each piece as the KvControl that brought it. */
#include "groups/machines/kv/kv_staging.h"

static struct slice make_row_key(struct kv_run *run, uint32_t piece)
{
    struct buffer *key = kv_row_start_key(run, KV_TABLE_STAGED);
    buffer_append_u32(key, piece);
    return buffer_slice(key);
}

static bool refuse_missing(struct status *status)
{
    return status_fail(status, REASON_PRECONDITION_FAILED,
                       "the mirror lacks an earlier piece of the run; send the run again");
}

static bool is_of_staged_run(const KvHeader *header, const KvControl *piece)
{
    return piece->copier == header->staged_copier && piece->copy->run == header->staged_run;
}

void kv_staging_discard(struct kv_run *run)
{
    KvHeader *header = run->header;
    while (header->staged_count > 0) {
        kv_row_delete(run, make_row_key(run, --header->staged_count));
    }
    header->staged_bytes = 0;
}

void kv_staging_end_run(struct kv_run *run, const KvControl *last)
{
    if (is_of_staged_run(run->header, last)) {
        kv_staging_discard(run);
    }
}

bool kv_staging_add(struct kv_run *run, const KvControl *piece, struct status *status)
{
    KvHeader *header = run->header;
    const KvCopy *copy = piece->copy;
    if (copy->piece == 0 &&
        (piece->copier > header->staged_copier || copy->run > header->staged_run)) {
        kv_staging_discard(run);
        header->staged_copier = piece->copier;
        header->staged_run = copy->run;
    }
    if (!is_of_staged_run(header, piece) || copy->piece > header->staged_count) {
        return refuse_missing(status);
    }
    if (copy->piece < header->staged_count) {
        return true;
    }
    struct slice row = message_pack(&piece->base, run->arena);
    if (copy->piece >= KV_MAX_STAGED_PIECES ||
        header->staged_bytes + row.size > KV_MAX_STAGED_BYTES) {
        return status_fail(status, REASON_TOO_LARGE,
                           "a run of copied changes has at most %d pieces and %zu MiB",
                           KV_MAX_STAGED_PIECES, KV_MAX_STAGED_BYTES / MIB);
    }
    kv_row_put(run, make_row_key(run, header->staged_count++), row);
    header->staged_bytes += row.size;
    return true;
}

static const KvControl *read_piece(struct kv_run *run, uint32_t number)
{
    struct slice row = SLICE_EMPTY;
    kv_shard_require_sound(run->shard, kv_row_get(run, make_row_key(run, number), &row));
    const KvControl *piece =
        message_unpack(&flotilla__disk__v1__kv_control__descriptor, row, run->arena);
    kv_shard_require_sound(run->shard, piece != NULL && piece->action_case == KV_CONTROL(COPY));
    return piece;
}

bool kv_staging_gather(struct kv_run *run, const KvControl *last, struct kv_copied_changes *changes,
                       struct status *status)
{
    uint32_t last_number = last->copy->piece;
    if (last_number > 0 &&
        (!is_of_staged_run(run->header, last) || last_number != run->header->staged_count)) {
        return refuse_missing(status);
    }
    const KvCopy **copies = ARENA_ARRAY(run->arena, const KvCopy *, last_number + 1);
    size_t count = 0;
    for (uint32_t i = 0; i <= last_number; i++) {
        const KvControl *piece = i < last_number ? read_piece(run, i) : last;
        if (!key_span_covers(kv_control_get_range(piece), kv_control_get_range(last))) {
            return refuse_missing(status);
        }
        copies[i] = piece->copy;
        count += piece->copy->n_changes;
    }
    *changes = (struct kv_copied_changes){ARENA_ARRAY(run->arena, KvCopiedChange *, count), 0};
    for (uint32_t i = 0; i <= last_number; i++) {
        for (size_t j = 0; j < copies[i]->n_changes; j++) {
            changes->items[changes->count++] = copies[i]->changes[j];
        }
    }
    return true;
}
