/* Checks what clients ask of keys, and builds the operations that shards carry out. */
#include "groups/routing/kv_translate.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "groups/routing/access/access.h"

/* What page tokens are good for. The numbers are part of the tokens. */
enum walk_purpose { FOR_DELETE = 1, FOR_LIST = 2, FOR_COUNT = 3 };

static bool refuse(struct kv_translator *translator, const char *message)
{
    return status_fail(&translator->status, REASON_INVALID_ARGUMENT, "%s", message);
}

static bool check_size(struct kv_translator *translator, const char *name, size_t size,
                       size_t limit)
{
    return size <= limit ||
           status_fail(&translator->status, REASON_TOO_LARGE,
                       "the %s has %zu bytes, and the limit is %zu", name, size, limit);
}

bool kv_check_bound(struct kv_translator *translator, const char *name, ProtobufCBinaryData bound)
{
    return check_size(translator, name, bound.len, LIMIT_KEY_BYTES);
}

bool kv_check_key(struct kv_translator *translator, ProtobufCBinaryData key)
{
    return key.len == 0 ? refuse(translator, "the key is empty; a key has at least one byte")
                        : kv_check_bound(translator, "key", key);
}

bool kv_check_value(struct kv_translator *translator, ProtobufCBinaryData value)
{
    return check_size(translator, "value", value.len, LIMIT_VALUE_BYTES);
}

bool kv_check_ttl(struct kv_translator *translator, uint64_t ttl_ms)
{
    return ttl_ms <= KV_MAX_TTL_MS ||
           status_fail(&translator->status, REASON_INVALID_ARGUMENT,
                       "ttl_ms is %" PRIu64 ", and the limit is %" PRIu64, ttl_ms, KV_MAX_TTL_MS);
}

bool kv_check_request_id(struct kv_translator *translator, ProtobufCBinaryData id)
{
    return check_size(translator, "request id", id.len, LIMIT_REQUEST_ID_BYTES);
}

bool kv_check_lease(struct kv_translator *translator, uint64_t id, struct slice key)
{
    if (id == 0 || id > KV_MAX_LEASE_ID) {
        return refuse(translator, "a lease's id is above zero and below 2^63");
    }
    return kv_lease_id_fits_unit(id, key_layout_get_unit(&translator->keyspace->layout, key)) ||
           status_fail(&translator->status, REASON_CROSS_SHARD,
                       "lease %" PRIu64 " was not granted for this key's unit, and a lease covers "
                       "one unit; grant one for this key, or use ttl_ms",
                       id);
}

static KvOperation *make_operation(struct kv_translator *translator,
                                   Flotilla__Disk__V1__KvOperation__KindCase kind)
{
    KvOperation *operation = KV_NEW(translator->arena, operation);
    operation->kind_case = kind;
    return operation;
}

static bool check_put(struct kv_translator *translator, const Flotilla__V1__PutRequest *put)
{
    if (put->lease != 0 && put->ttl_ms != 0) {
        return refuse(translator, "a put has either a lease or ttl_ms, not both");
    }
    return kv_check_key(translator, put->key) && kv_check_value(translator, put->value) &&
           kv_check_ttl(translator, put->ttl_ms) &&
           kv_check_request_id(translator, put->request_id) &&
           (put->lease == 0 || kv_check_lease(translator, put->lease, slice_from_field(put->key)));
}

KvOperation *kv_translate_put(struct kv_translator *translator, const Flotilla__V1__PutRequest *put)
{
    if (!check_put(translator, put)) {
        return NULL;
    }
    KvOperation *operation = make_operation(translator, KV_KIND(PUT));
    operation->put = KV_NEW(translator->arena, put);
    operation->put->key = put->key;
    operation->put->value = put->value;
    operation->put->lease = put->lease;
    if (put->lease != 0) {
        operation->put->lease_holder =
            access_get_lease_holder(translator->call, RIGHT_WRITE, translator->keyspace->name);
    }
    operation->put->ttl_ms = put->ttl_ms;
    operation->put->return_previous = put->return_previous;
    return operation;
}

KvOperation *kv_translate_get(struct kv_translator *translator, const Flotilla__V1__GetRequest *get)
{
    if (!kv_check_key(translator, get->key)) {
        return NULL;
    }
    KvOperation *operation = make_operation(translator, KV_KIND(GET));
    operation->get = KV_NEW(translator->arena, get);
    operation->get->key = get->key;
    operation->get->revision = get->revision;
    return operation;
}

/* The keys that have the prefix and are in the range, which may be NULL. */
static bool read_span(struct kv_translator *translator, ProtobufCBinaryData prefix,
                      const Flotilla__V1__KeyRange *range, struct key_span *span)
{
    if (!kv_check_bound(translator, "prefix", prefix)) {
        return false;
    }
    *span = key_span_of_prefix(slice_from_field(prefix), translator->arena);
    if (range == NULL) {
        return true;
    }
    struct key_span bounds = {slice_from_field(range->start), slice_from_field(range->end)};
    if (bounds.end.size > 0 && slice_compare(bounds.end, bounds.start) < 0) {
        return refuse(translator, "the range ends below its start; swap them, also in reverse");
    }
    *span = key_span_intersect(*span, bounds);
    return kv_check_bound(translator, "start of the range", range->start) &&
           kv_check_bound(translator, "end of the range", range->end);
}

static KvOperation *translate_key_delete(struct kv_translator *translator,
                                         const Flotilla__V1__DeleteRequest *deletion)
{
    if (deletion->page_token.len > 0) {
        refuse(translator, "a delete of one key takes no page token");
        return NULL;
    }
    if (!kv_check_key(translator, deletion->key)) {
        return NULL;
    }
    KvOperation *operation = make_operation(translator, KV_KIND(DELETE_KEY));
    operation->delete_key = KV_NEW(translator->arena, delete);
    operation->delete_key->key = deletion->key;
    operation->delete_key->return_previous = deletion->return_previous;
    return operation;
}

KvOperation *kv_translate_delete(struct kv_translator *translator,
                                 const Flotilla__V1__DeleteRequest *deletion, struct kv_walk *walk)
{
    if (!kv_check_request_id(translator, deletion->request_id)) {
        return NULL;
    }
    ProtobufCBinaryData prefix = {0};
    const Flotilla__V1__KeyRange *range = NULL;
    switch (deletion->target_case) {
    case FLOTILLA__V1__DELETE_REQUEST__TARGET_KEY:
        return translate_key_delete(translator, deletion);
    case FLOTILLA__V1__DELETE_REQUEST__TARGET_PREFIX:
        prefix = deletion->prefix;
        break;
    case FLOTILLA__V1__DELETE_REQUEST__TARGET_RANGE:
        range = deletion->range;
        break;
    default:
        refuse(translator, "the delete names nothing; set a key, a prefix or a range");
        return NULL;
    }
    struct key_span span;
    if (!read_span(translator, prefix, range, &span)) {
        return NULL;
    }
    *walk = kv_walk_start(translator->keyspace, span, false, FOR_DELETE, translator->arena);
    if (!kv_walk_resume(walk, slice_from_field(deletion->page_token), &translator->status)) {
        return NULL;
    }
    KvOperation *operation = make_operation(translator, KV_KIND(DELETE_SPAN));
    operation->delete_span = KV_NEW(translator->arena, delete_span);
    operation->delete_span->span = KV_NEW(translator->arena, span);
    operation->delete_span->return_previous = deletion->return_previous;
    return operation;
}

static struct key_span skip_to_start(const Flotilla__V1__ScanRequest *scan, struct key_span span,
                                     struct arena *arena)
{
    struct slice after = slice_from_field(scan->start_after);
    if (after.size == 0) {
        return span;
    }
    struct slice common =
        key_find_common_prefix(after, scan->prefix.len, slice_from_field(scan->delimiter));
    if (common.size > 0 && slice_starts_with(after, slice_from_field(scan->prefix))) {
        return key_span_after_prefix(span, common, scan->reverse, arena);
    }
    return key_span_after_key(span, after, scan->reverse, arena);
}

static uint64_t get_scan_variant(const Flotilla__V1__ScanRequest *scan)
{
    struct buffer fields = {0};
    buffer_append_u64(&fields, scan->revision);
    buffer_append(&fields, slice_from_field(scan->delimiter));
    uint64_t variant =
        checksum_hash64(buffer_slice(&fields), scan->count_only ? FOR_COUNT : FOR_LIST);
    buffer_free(&fields);
    return variant;
}

bool kv_refuse_split_revision(struct status *status)
{
    return status_fail(status, REASON_COMPACTED,
                       "the shard has split since that revision; scan again from the start");
}

static bool start_scan_walk(struct kv_translator *translator, const Flotilla__V1__ScanRequest *scan,
                            struct kv_walk *walk)
{
    if (scan->count_only && scan->delimiter.len > 0) {
        return refuse(translator, "a scan has either count_only or a delimiter, not both");
    }
    struct key_span span;
    if (!read_span(translator, scan->prefix, scan->range, &span) ||
        !kv_check_bound(translator, "key to start after", scan->start_after) ||
        !kv_check_bound(translator, "delimiter", scan->delimiter)) {
        return false;
    }
    *walk = kv_walk_start(translator->keyspace, skip_to_start(scan, span, translator->arena),
                          scan->reverse && !scan->count_only, get_scan_variant(scan),
                          translator->arena);
    if (!kv_walk_resume(walk, slice_from_field(scan->page_token), &translator->status)) {
        return false;
    }
    if (scan->revision == 0 || walk->one_shard || kv_walk_is_done(walk)) {
        return true;
    }
    return scan->page_token.len > 0
               ? kv_refuse_split_revision(&translator->status)
               : status_fail(
                     &translator->status, REASON_CROSS_SHARD,
                     "a revision belongs to one shard, and this scan covers several; narrow "
                     "it, or leave the revision out");
}

KvOperation *kv_translate_scan(struct kv_translator *translator,
                               const Flotilla__V1__ScanRequest *scan, struct kv_walk *walk)
{
    if (!start_scan_walk(translator, scan, walk)) {
        return NULL;
    }
    KvOperation *operation = make_operation(translator, KV_KIND(SCAN));
    KvScan *built = operation->scan = KV_NEW(translator->arena, scan);
    built->span = KV_NEW(translator->arena, span);
    built->revision = scan->revision;
    built->reverse = walk->reverse;
    built->keys_only = scan->keys_only;
    built->count_only = scan->count_only;
    built->max_items =
        scan->limit == 0 ? KV_DEFAULT_PAGE_ITEMS : MIN(scan->limit, KV_MAX_PAGE_ITEMS);
    built->max_bytes = KV_MAX_PAGE_BYTES;
    built->delimiter = scan->delimiter;
    built->delimiter_offset = (uint32_t)scan->prefix.len;
    return operation;
}

static bool check_nesting(struct kv_translator *translator, const char *keyspace,
                          bool has_call_options)
{
    if (keyspace[0] != '\0' && strcmp(keyspace, translator->keyspace->name) != 0) {
        return refuse(translator, "the operation names another keyspace than its call; leave its "
                                  "keyspace empty");
    }
    return !has_call_options ||
           refuse(translator, "an operation in a transaction or a batch takes no consistency, "
                              "tokens or page token");
}

KvOperation *kv_translate_operation(struct kv_translator *translator,
                                    const Flotilla__V1__Operation *operation, struct kv_walk *walk,
                                    ProtobufCBinaryData *request_id)
{
    *request_id = (ProtobufCBinaryData){0};
    switch (operation->kind_case) {
    case FLOTILLA__V1__OPERATION__KIND_PUT: {
        const Flotilla__V1__PutRequest *put = operation->put;
        *request_id = put->request_id;
        return check_nesting(translator, put->keyspace, false) ? kv_translate_put(translator, put)
                                                               : NULL;
    }
    case FLOTILLA__V1__OPERATION__KIND_GET: {
        const Flotilla__V1__GetRequest *get = operation->get;
        return check_nesting(translator, get->keyspace, get->consistency != 0 || get->n_tokens > 0)
                   ? kv_translate_get(translator, get)
                   : NULL;
    }
    case FLOTILLA__V1__OPERATION__KIND_DELETE: {
        const Flotilla__V1__DeleteRequest *deletion = operation->delete_;
        *request_id = deletion->request_id;
        return check_nesting(translator, deletion->keyspace, deletion->page_token.len > 0)
                   ? kv_translate_delete(translator, deletion, walk)
                   : NULL;
    }
    case FLOTILLA__V1__OPERATION__KIND_SCAN: {
        const Flotilla__V1__ScanRequest *scan = operation->scan;
        bool has_options = scan->consistency != 0 || scan->n_tokens > 0 || scan->page_token.len > 0;
        return check_nesting(translator, scan->keyspace, has_options)
                   ? kv_translate_scan(translator, scan, walk)
                   : NULL;
    }
    default:
        refuse(translator, "the operation is empty; set a put, a get, a delete or a scan");
        return NULL;
    }
}

struct slice kv_get_operation_key(const KvOperation *operation)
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

KvRequest *kv_make_request(struct kv_translator *translator, KvOperation *operation,
                           ProtobufCBinaryData request_id)
{
    KvRequest *request = KV_NEW(translator->arena, request);
    request->action_case = KV_ACTION(OPERATION);
    request->operation = operation;
    if (request_id.len > 0) {
        request->request_id = request_id;
        request->unit = slice_to_field(
            key_layout_get_unit(&translator->keyspace->layout, kv_get_operation_key(operation)));
    }
    return request;
}
