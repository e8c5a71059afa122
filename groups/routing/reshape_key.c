/* Gathers a shard's samples, and picks the boundary between two of them. */
#include "groups/routing/reshape_key.h"

#include <assert.h>

#include "base/alloc.h"
#include "base/vector.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/routing/reshape_call.h"
#include "groups/routing/router_parts.h"

static_assert((int)KV_MAX_BOUND_BYTES == (int)CATALOG_MAX_SPLIT_KEY_BYTES,
              "shards and the catalog accept the same split keys");

static int compare_samples(const void *a, const void *b)
{
    return slice_compare(slice_from_field((*(KvSample *const *)a)->sort_key),
                         slice_from_field((*(KvSample *const *)b)->sort_key));
}

/* The shortest start of `upper` that is above `lower`. */
static struct slice separate(struct slice lower, struct slice upper)
{
    size_t shared = 0;
    while (shared < lower.size && lower.data[shared] == upper.data[shared]) {
        shared++;
    }
    return slice_make(upper.data, shared + 1);
}

struct split_key reshape_key_choose(KvSample **samples, size_t count, bool hashed)
{
    if (count > 0) {
        qsort(samples, count, sizeof(KvSample *), compare_samples);
    }
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        total += samples[i]->weight;
    }
    struct split_key best = {.lower_weight = total};
    uint64_t passed = 0;
    for (size_t i = 1; i < count; i++) {
        struct slice lower = slice_from_field(samples[i - 1]->sort_key);
        struct slice upper = slice_from_field(samples[i]->sort_key);
        passed += samples[i - 1]->weight;
        if (!slice_equal(lower, upper) &&
            MIN(passed, total - passed) > MIN(best.lower_weight, best.upper_weight)) {
            best =
                (struct split_key){hashed ? upper : separate(lower, upper), passed, total - passed};
        }
    }
    return best;
}

struct search {
    struct router *router;
    uint64_t group_id;
    bool hashed;
    struct search_bounds bounds;
    uint64_t sampled_bytes;
    reshape_key_handler *handler;
    void *context;
    struct arena arena;
    VECTOR(KvSample *) samples;
};

static void take_samples(void *context, const struct host_reply *reply);

static void ask_for_samples(struct search *search, ProtobufCBinaryData position)
{
    KvReshape step = FLOTILLA__DISK__V1__KV_RESHAPE__INIT;
    step.step_case = KV_STEP(SAMPLE_SIZES);
    step.sample_sizes = position;
    struct platform *platform = search->router->platform;
    uint64_t deadline_ms = platform->now_ms(platform) + RESHAPE_KEY_STEP_MS;
    reshape_call_submit(
        search->router, &step,
        (struct host_request){.group_id = search->group_id,
                              .deadline_ms = MIN(deadline_ms, search->bounds.deadline_ms),
                              .on_reply = take_samples,
                              .context = search});
}

static void take_samples(void *context, const struct host_reply *reply)
{
    struct search *search = context;
    struct status status;
    const KvReshapeReply *part = reshape_call_read(reply, &search->arena, &status);
    for (size_t i = 0; part != NULL && i < part->n_samples; i++) {
        VECTOR_PUSH(&search->samples, part->samples[i]);
        search->sampled_bytes += part->samples[i]->weight;
    }
    if (part != NULL && part->position.len > 0 &&
        search->sampled_bytes < search->bounds.max_bytes) {
        ask_for_samples(search, part->position);
        return;
    }
    struct split_key key =
        reshape_key_choose(search->samples.items, search->samples.count, search->hashed);
    search->handler(search->context, &status, &key);
    VECTOR_FREE(&search->samples);
    arena_free(&search->arena);
    free(search);
}

void reshape_key_find(struct router *router, uint64_t group_id, bool hashed,
                      struct search_bounds bounds, reshape_key_handler *handler, void *context)
{
    struct search *search = ALLOC(struct search);
    *search = (struct search){.router = router,
                              .group_id = group_id,
                              .hashed = hashed,
                              .bounds = bounds,
                              .handler = handler,
                              .context = context};
    ask_for_samples(search, (ProtobufCBinaryData){0});
}
