/* As in etcd, a sort target without an order or a filter sorts only the first keys of the span: one
 * more than the limit. Ties stay in the order of their keys. */
#include "groups/routing/etcd/range_rules.h"

#include <stdlib.h>

#define ORDER(name) ETCDSERVERPB__RANGE_REQUEST__SORT_ORDER__##name
#define TARGET(name) ETCDSERVERPB__RANGE_REQUEST__SORT_TARGET__##name

static bool has_filter(const EtcdRange *range)
{
    return range->min_mod_revision != 0 || range->max_mod_revision != 0 ||
           range->min_create_revision != 0 || range->max_create_revision != 0;
}

bool etcd_range_needs_all(const EtcdRange *range)
{
    return range->limit <= 0 || (range->sort_target != TARGET(KEY) &&
                                 (range->sort_order != ORDER(NONE) || has_filter(range)));
}

bool etcd_range_sifts(const EtcdRange *range)
{
    return has_filter(range) || (range->limit > 0 && etcd_range_needs_all(range));
}

bool etcd_is_one_key(ProtobufCBinaryData key, ProtobufCBinaryData range_end)
{
    return range_end.len == 0 && key.len <= LIMIT_KEY_BYTES;
}

KvSpan *etcd_make_span(struct key_span keys, struct arena *arena)
{
    KvSpan *span = KV_NEW(arena, span);
    span->start = slice_to_field(keys.start);
    span->end = slice_to_field(keys.end);
    return span;
}

KvOperation *etcd_range_translate(const EtcdRange *range, struct arena *arena)
{
    KvOperation *operation = KV_NEW(arena, operation);
    uint64_t revision = (uint64_t)MAX(range->revision, 0);
    if (etcd_is_one_key(range->key, range->range_end)) {
        operation->kind_case = KV_KIND(GET);
        operation->get = KV_NEW(arena, get);
        operation->get->key = range->key;
        operation->get->revision = revision;
        return operation;
    }
    KvScan *scan = KV_NEW(arena, scan);
    scan->span = etcd_make_span(etcd_read_span(range->key, range->range_end, arena), arena);
    scan->revision = revision;
    scan->reverse = range->sort_target == TARGET(KEY) && range->sort_order == ORDER(DESCEND);
    scan->keys_only = range->keys_only && range->sort_target != TARGET(VALUE);
    scan->count_only = range->count_only;
    bool is_limited = range->limit > 0 && range->limit < UINT32_MAX && !etcd_range_sifts(range);
    scan->max_items = is_limited ? (uint32_t)range->limit + 1 : UINT32_MAX;
    scan->max_bytes = UINT32_MAX;
    operation->kind_case = KV_KIND(SCAN);
    operation->scan = scan;
    return operation;
}

static bool is_between(uint64_t revision, int64_t min, int64_t max)
{
    return (int64_t)revision >= min && (max == 0 || (int64_t)revision <= max);
}

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare_targets(const EtcdRange *range, const KvItem *a, const KvItem *b)
{
    switch (range->sort_target) {
    case TARGET(VERSION):
        return compare_numbers(a->version, b->version);
    case TARGET(CREATE):
        return compare_numbers(a->create_revision, b->create_revision);
    case TARGET(MOD):
        return compare_numbers(a->mod_revision, b->mod_revision);
    default:
        return slice_compare(slice_from_field(a->value), slice_from_field(b->value));
    }
}

static int compare_items(const void *first, const void *second, void *context)
{
    const EtcdRange *range = context;
    const KvItem *a = *(KvItem *const *)first;
    const KvItem *b = *(KvItem *const *)second;
    int order = range->sort_order == ORDER(DESCEND) ? compare_targets(range, b, a)
                                                    : compare_targets(range, a, b);
    return order != 0 ? order : slice_compare(slice_from_field(a->key), slice_from_field(b->key));
}

size_t etcd_range_select(const EtcdRange *range, KvItem **items, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (is_between(items[i]->mod_revision, range->min_mod_revision, range->max_mod_revision) &&
            is_between(items[i]->create_revision, range->min_create_revision,
                       range->max_create_revision)) {
            items[kept++] = items[i];
        }
    }
    if (kept > 1 && range->sort_target != TARGET(KEY)) {
        qsort_r(items, kept, sizeof *items, compare_items, (void *)range);
    }
    return range->limit > 0 ? MIN(kept, (uint64_t)range->limit + 1) : kept;
}

Mvccpb__KeyValue *etcd_make_key_value(const KvItem *item, struct arena *arena)
{
    Mvccpb__KeyValue *pair = ARENA_NEW(arena, Mvccpb__KeyValue);
    mvccpb__key_value__init(pair);
    pair->key = item->key;
    pair->value = item->value;
    pair->create_revision = (int64_t)item->create_revision;
    pair->mod_revision = (int64_t)item->mod_revision;
    pair->version = (int64_t)item->version;
    pair->lease = (int64_t)item->lease;
    return pair;
}

Etcdserverpb__RangeResponse *etcd_range_respond(const EtcdRange *range, KvItem **items,
                                                size_t count, uint64_t span_count,
                                                struct arena *arena)
{
    Etcdserverpb__RangeResponse *response = ETCD_NEW(arena, range_response);
    response->count = (int64_t)span_count;
    count = range->count_only ? 0 : etcd_range_select(range, items, count);
    response->more = range->limit > 0 && count > (uint64_t)range->limit;
    response->n_kvs = count - (response->more ? 1 : 0);
    response->kvs = ARENA_ARRAY(arena, Mvccpb__KeyValue *, response->n_kvs);
    for (size_t i = 0; i < response->n_kvs; i++) {
        response->kvs[i] = etcd_make_key_value(items[i], arena);
        if (range->keys_only) {
            response->kvs[i]->value.len = 0;
        }
    }
    return response;
}
