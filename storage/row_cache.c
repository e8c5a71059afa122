/* Evicts the oldest row, but gives one that was found since its last turn another. */
#include "storage/row_cache.h"

#include "base/containers.h"
#include "base/macros.h"

enum {
    MAX_ROW_BYTES = 16 * KIB,
    SPARE_BYTES = 16, /* A row's header grows a little as its key is overwritten. */
};

struct cached_row {
    UT_hash_handle hh;
    uint32_t value_size;
    uint32_t value_capacity;
    bool exists;
    bool found;
    uint8_t bytes[]; /* The key, then the value. */
};

static size_t get_row_bytes(const struct cached_row *row)
{
    return sizeof *row + row->hh.keylen + row->value_capacity;
}

static struct cached_row *find_row(const struct row_cache *cache, struct slice key)
{
    struct cached_row *row = NULL;
    HASH_FIND(hh, cache->rows, key.data, (unsigned)key.size, row);
    return row;
}

static void remove_row(struct row_cache *cache, struct cached_row *row)
{
    cache->bytes -= get_row_bytes(row);
    HASH_DEL(cache->rows, row);
    free(row);
}

static void set_contents(struct cached_row *row, struct row contents)
{
    row->exists = contents.exists;
    row->value_size = (uint32_t)contents.value.size;
    slice_copy_to(contents.value, row->bytes + row->hh.keylen);
}

void row_cache_clear(struct row_cache *cache)
{
    struct cached_row *row = cache->rows;
    HASH_CLEAR(hh, cache->rows);
    while (row != NULL) {
        struct cached_row *next = row->hh.next;
        free(row);
        row = next;
    }
    cache->bytes = 0;
}

bool row_cache_find(struct row_cache *cache, struct slice key, struct row *found)
{
    struct cached_row *row = find_row(cache, key);
    if (row == NULL) {
        return false;
    }
    row->found = true;
    *found = (struct row){row->exists, slice_make(row->bytes + key.size, row->value_size)};
    return true;
}

static void evict_one(struct row_cache *cache)
{
    struct cached_row *oldest = cache->rows;
    if (!oldest->found) {
        remove_row(cache, oldest);
        return;
    }
    unsigned key_size = oldest->hh.keylen;
    oldest->found = false;
    HASH_DEL(cache->rows, oldest);
    HASH_ADD_KEYPTR(hh, cache->rows, oldest->bytes, key_size, oldest);
}

void row_cache_add(struct row_cache *cache, struct slice key, struct row contents)
{
    size_t size = sizeof(struct cached_row) + key.size + contents.value.size + SPARE_BYTES;
    if (size > MIN(MAX_ROW_BYTES, cache->max_bytes)) {
        return;
    }
    while (cache->rows != NULL && cache->bytes + size > cache->max_bytes) {
        evict_one(cache);
    }
    struct cached_row *row = alloc_bytes(size);
    row->value_capacity = (uint32_t)(contents.value.size + SPARE_BYTES);
    row->found = false;
    slice_copy_to(key, row->bytes);
    HASH_ADD_KEYPTR(hh, cache->rows, row->bytes, (unsigned)key.size, row);
    set_contents(row, contents);
    cache->bytes += size;
}

void row_cache_update(struct row_cache *cache, struct slice key, struct row contents)
{
    struct cached_row *row = find_row(cache, key);
    if (row != NULL && contents.value.size <= row->value_capacity) {
        set_contents(row, contents);
    } else if (row != NULL) {
        remove_row(cache, row);
        row_cache_add(cache, key, contents);
    }
}
