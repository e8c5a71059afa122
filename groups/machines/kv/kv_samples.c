/* Samples sizes at even strides, and requests into a reservoir that exists only while it is wanted.
 */
#include "groups/machines/kv/kv_samples.h"

#include "base/alloc.h"
#include "base/checksum.h"
#include "groups/machines/kv/kv_version.h"

/* The start of a unit is a place between units too, so a long one can be cut short. */
static struct slice get_sort_key(const struct kv_shard *shard, struct slice key,
                                 struct unit_hash *storage)
{
    struct slice unit = key_layout_get_unit(&shard->layout, key);
    struct slice sort_key = key_layout_get_locator(&shard->layout, unit, storage);
    return slice_make(sort_key.data, MIN(sort_key.size, KV_MAX_BOUND_BYTES));
}

static void add_sample(struct kv_run *run, KvReshapeReply *reply, struct slice sort_key,
                       uint64_t weight)
{
    KvSample *sample = KV_NEW(run->arena, sample);
    sample->sort_key = slice_to_field(arena_copy(run->arena, sort_key));
    sample->weight = weight;
    reply->samples[reply->n_samples++] = sample;
}

/* ---- Sizes ---- */

struct size_walk {
    KvReshapeReply *reply;
    uint64_t stride_bytes;
    uint64_t passed_bytes; /* Since the last sample. */
    struct buffer last_key;
};

static void sample_last_key(struct kv_run *run, struct size_walk *walk)
{
    struct unit_hash hash;
    add_sample(run, walk->reply, get_sort_key(run->shard, buffer_slice(&walk->last_key), &hash),
               walk->passed_bytes);
    walk->passed_bytes = 0;
}

static void pass_row(struct kv_run *run, struct slice key, struct slice row, void *context)
{
    struct size_walk *walk = context;
    if (key.data[0] != KV_TABLE_LATEST) {
        return;
    }
    struct slice subject = kv_row_get_subject(key);
    struct kv_version version;
    kv_shard_require_sound(run->shard, kv_version_decode(row, &version));
    if (!kv_version_exists(&version) ||
        (kv_shard_has_leftovers(run->shard) && !kv_shard_owns(run->shard, subject))) {
        return;
    }
    buffer_assign(&walk->last_key, subject);
    walk->passed_bytes += subject.size + version.value.size;
    /* With the first key and the last, small units beside a huge one are found too. */
    if (walk->passed_bytes >= walk->stride_bytes || walk->reply->n_samples == 0) {
        sample_last_key(run, walk);
    }
}

void kv_samples_take_sizes(struct kv_run *run, struct slice position, KvReshapeReply *reply)
{
    if (position.size == 0) {
        position = buffer_slice(kv_row_start_key(run, KV_TABLE_LATEST));
    }
    struct size_walk walk = {.reply = reply,
                             .stride_bytes = run->header->key_bytes / KV_SIZE_SAMPLES + 1};
    reply->samples = ARENA_ARRAY(run->arena, KvSample *, KV_SIZE_SAMPLES + 2);
    reply->position = slice_to_field(
        kv_rows_visit(run, position, KV_TABLE_LATEST, KV_STEP_WORK, pass_row, &walk));
    if (walk.passed_bytes > 0) {
        sample_last_key(run, &walk);
    }
    buffer_free(&walk.last_key);
}

/* ---- Load ---- */

struct kv_load_sample {
    uint64_t until_ms;
    uint64_t seen_count;
    struct buffer sort_keys[KV_LOAD_SAMPLES];
};

void kv_samples_drop_load(struct kv_shard *shard)
{
    if (shard->load_sample == NULL) {
        return;
    }
    for (size_t i = 0; i < KV_LOAD_SAMPLES; i++) {
        buffer_free(&shard->load_sample->sort_keys[i]);
    }
    free(shard->load_sample);
    shard->load_sample = NULL;
}

void kv_samples_take_load(struct kv_run *run, uint64_t duration_ms, KvReshapeReply *reply)
{
    struct kv_shard *shard = run->shard;
    const struct kv_load_sample *sample = shard->load_sample;
    size_t count = sample == NULL ? 0 : MIN(sample->seen_count, KV_LOAD_SAMPLES);
    reply->samples = ARENA_ARRAY(run->arena, KvSample *, count);
    for (size_t i = 0; i < count; i++) {
        add_sample(run, reply, buffer_slice(&sample->sort_keys[i]), 1);
    }
    kv_samples_drop_load(shard);
    if (duration_ms > 0) {
        shard->load_sample = ALLOC(struct kv_load_sample);
        shard->load_sample->until_ms = run->clock_ms + duration_ms;
    }
}

/* Empty for a span: a split would not take it off either shard. */
static struct slice get_operation_key(const KvOperation *operation)
{
    switch (operation->kind_case) {
    case KV_KIND(PUT):
        return slice_from_field(operation->put->key);
    case KV_KIND(GET):
        return slice_from_field(operation->get->key);
    case KV_KIND(DELETE_KEY):
        return slice_from_field(operation->delete_key->key);
    default:
        return SLICE_EMPTY;
    }
}

static struct slice get_request_key(const KvRequest *request)
{
    if (request->action_case == KV_ACTION(OPERATION)) {
        return get_operation_key(request->operation);
    }
    if (request->action_case == KV_ACTION(TXN) && request->txn->n_compares > 0) {
        return slice_from_field(request->txn->compares[0]->key);
    }
    if (request->action_case == KV_ACTION(TXN) && request->txn->n_then_operations > 0) {
        return get_operation_key(request->txn->then_operations[0]);
    }
    return slice_from_field(request->unit);
}

void kv_samples_note_request(struct kv_run *run, const KvRequest *request)
{
    struct kv_load_sample *sample = run->shard->load_sample;
    if (sample == NULL) {
        return;
    }
    if (run->clock_ms > sample->until_ms) {
        kv_samples_drop_load(run->shard);
        return;
    }
    struct slice key = get_request_key(request);
    if (key.size == 0) {
        return;
    }
    uint64_t slot = sample->seen_count++;
    if (slot >= KV_LOAD_SAMPLES) {
        slot = checksum_hash64(slice_make(&slot, sizeof slot), 0) % sample->seen_count;
    }
    if (slot < KV_LOAD_SAMPLES) {
        struct unit_hash hash;
        buffer_assign(&sample->sort_keys[slot], get_sort_key(run->shard, key, &hash));
    }
}
