/* Merges sorted results into a page. Each item is one allocation, so any can be dropped. */
#include "groups/routing/kv_page.h"

#include "base/alloc.h"

static int compare_keys(const struct kv_page *page, struct slice a, struct slice b)
{
    return page->reverse ? slice_compare(b, a) : slice_compare(a, b);
}

static void lower_horizon(struct kv_page *page, struct slice key)
{
    if (page->horizon.size == 0 || compare_keys(page, key, buffer_slice(&page->horizon)) < 0) {
        buffer_assign(&page->horizon, key);
    }
}

/* In reverse a common prefix sorts after its keys, some of which may lie before the horizon. */
static bool is_before_horizon(const struct kv_page *page, const KvItem *item)
{
    struct slice horizon = buffer_slice(&page->horizon);
    struct slice key = slice_from_field(item->key);
    return horizon.size == 0 || compare_keys(page, key, horizon) <= 0 ||
           (item->common_prefix && slice_starts_with(horizon, key));
}

static KvItem *copy_item(const KvItem *item)
{
    KvItem *copy = alloc_bytes(sizeof *copy + item->key.len + item->value.len);
    *copy = *item;
    copy->base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(item->base.descriptor);
    copy->key.data = (uint8_t *)(copy + 1);
    copy->value.data = copy->key.data + item->key.len;
    slice_copy_to(slice_from_field(item->key), copy->key.data);
    slice_copy_to(slice_from_field(item->value), copy->value.data);
    return copy;
}

/* Counts the item in, unless the page ends before it. */
static bool admit(struct kv_page *page, const KvItem *item)
{
    if (!is_before_horizon(page, item)) {
        return false;
    }
    size_t bytes = page->bytes + kv_measure_item(item);
    if (page->count > 0 && (page->count == page->max_items || bytes > page->max_bytes)) {
        lower_horizon(page, slice_from_field(page->items[page->count - 1]->key));
        return false;
    }
    page->bytes = bytes;
    return true;
}

void kv_page_merge(struct kv_page *page, const KvResult *result)
{
    if (result->stopped_after.len > 0) {
        lower_horizon(page, slice_from_field(result->stopped_after));
    }
    KvItem **held = page->items;
    size_t held_count = page->count;
    page->items = alloc_zeroed(held_count + result->n_items, sizeof(KvItem *));
    page->count = 0;
    page->bytes = 0;

    size_t next_held = 0;
    size_t next_new = 0;
    while (next_held < held_count || next_new < result->n_items) {
        int order = next_held == held_count ? 1 : -1;
        if (next_held < held_count && next_new < result->n_items) {
            order = compare_keys(page, slice_from_field(held[next_held]->key),
                                 slice_from_field(result->items[next_new]->key));
        }
        if (!admit(page, order <= 0 ? held[next_held] : result->items[next_new])) {
            break;
        }
        page->items[page->count++] =
            order <= 0 ? held[next_held++] : copy_item(result->items[next_new]);
        /* Several shards may report one common prefix. */
        next_new += order >= 0;
    }
    while (next_held < held_count) {
        free(held[next_held++]);
    }
    free(held);
}

void kv_page_free(struct kv_page *page)
{
    for (size_t i = 0; i < page->count; i++) {
        free(page->items[i]);
    }
    free(page->items);
    buffer_free(&page->horizon);
}
