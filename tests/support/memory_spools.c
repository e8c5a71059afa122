/* A list of buffers, each with the length that is synced. */
#include "tests/support/memory_spools.h"

#include "base/macros.h"
#include "base/vector.h"

struct spool {
    struct spool_id id;
    struct buffer bytes;
    size_t synced_size;
};

typedef VECTOR(struct spool) spool_list;

struct memory_spools {
    struct spool_store store;
    spool_list spools;
    spool_list removed; /* Since the last sync. */
    bool full;
    bool damages_next_append;
};

static struct memory_spools *get_memory(const struct spool_store *store)
{
    return CONTAINER_OF(store, struct memory_spools, store);
}

static struct spool *find(struct spool_store *store, struct spool_id id)
{
    VECTOR_FOREACH (spool, &get_memory(store)->spools) {
        if (spool->id.group_id == id.group_id && spool->id.incoming == id.incoming &&
            spool->id.tag == id.tag) {
            return spool;
        }
    }
    return NULL;
}

static struct spool *find_or_add(struct spool_store *store, struct spool_id id)
{
    if (find(store, id) == NULL) {
        VECTOR_PUSH(&get_memory(store)->spools, (struct spool){.id = id});
    }
    return find(store, id);
}

static void free_list(spool_list *list)
{
    VECTOR_FOREACH (spool, list) {
        buffer_free(&spool->bytes);
    }
    VECTOR_FREE(list);
}

static bool append(struct spool_store *store, struct spool_id id, struct slice bytes)
{
    struct memory_spools *memory = get_memory(store);
    struct buffer *held = &find_or_add(store, id)->bytes;
    if (memory->full) {
        buffer_append(held, slice_make(bytes.data, bytes.size / 2));
        return false;
    }
    buffer_append(held, bytes);
    if (memory->damages_next_append && bytes.size > 0) {
        memory->damages_next_append = false;
        held->data[held->size - 1 - bytes.size / 2] ^= 1;
    }
    return true;
}

static bool sync_spool(struct spool_store *store, struct spool_id id)
{
    struct memory_spools *memory = get_memory(store);
    if (memory->full) {
        return false;
    }
    struct spool *spool = find_or_add(store, id);
    spool->synced_size = spool->bytes.size;
    free_list(&memory->removed);
    return true;
}

static void read_spool(struct spool_store *store, struct spool_id id, uint64_t offset, size_t size,
                       struct buffer *bytes)
{
    const struct spool *spool = find(store, id);
    buffer_clear(bytes);
    if (spool != NULL && offset < spool->bytes.size) {
        buffer_append(
            bytes, slice_make(spool->bytes.data + offset, MIN(size, spool->bytes.size - offset)));
    }
}

static void truncate_spool(struct spool_store *store, struct spool_id id, uint64_t size)
{
    struct spool *spool = find(store, id);
    if (spool != NULL) {
        spool->bytes.size = MIN(spool->bytes.size, size);
        spool->synced_size = MIN(spool->synced_size, size);
    }
}

static void remove_spool(struct spool_store *store, struct spool_id id)
{
    struct memory_spools *memory = get_memory(store);
    struct spool *spool = find(store, id);
    if (spool != NULL) {
        VECTOR_PUSH(&memory->removed, *spool);
        *spool = memory->spools.items[--memory->spools.count];
    }
}

static void list(struct spool_store *store, spool_visitor *visit, void *context)
{
    VECTOR_FOREACH (spool, &get_memory(store)->spools) {
        visit(context, spool->id);
    }
}

static void close_store(struct spool_store *store)
{
    struct memory_spools *memory = get_memory(store);
    free_list(&memory->spools);
    free_list(&memory->removed);
    free(memory);
}

static const struct spool_ops memory_ops = {
    .append = append,
    .sync = sync_spool,
    .read = read_spool,
    .truncate = truncate_spool,
    .remove = remove_spool,
    .list = list,
    .close = close_store,
};

struct spool_store *memory_spools_create(void)
{
    struct memory_spools *memory = ALLOC(struct memory_spools);
    memory->store.ops = &memory_ops;
    return &memory->store;
}

static void tear(struct spool *spool, struct rng *rng)
{
    if (rng_chance(rng, 50)) {
        spool->bytes.size = rng_between(rng, spool->synced_size, spool->bytes.size);
    }
    if (spool->bytes.size > spool->synced_size && rng_chance(rng, 30)) {
        spool->bytes.data[rng_between(rng, spool->synced_size, spool->bytes.size - 1)] ^= 0xFF;
    }
    spool->synced_size = spool->bytes.size;
}

void memory_spools_crash(struct spool_store *store, struct rng *rng)
{
    struct memory_spools *memory = get_memory(store);
    VECTOR_FOREACH (spool, &memory->removed) {
        if (find(store, spool->id) == NULL && rng_chance(rng, 30)) {
            VECTOR_PUSH(&memory->spools, *spool);
            spool->bytes = (struct buffer){0};
        }
    }
    for (size_t i = memory->spools.count; i-- > 0;) {
        struct spool *spool = &memory->spools.items[i];
        if (spool->synced_size == 0 && rng_chance(rng, 15)) {
            remove_spool(store, spool->id);
        } else {
            tear(spool, rng);
        }
    }
    free_list(&memory->removed);
}

void memory_spools_set_full(struct spool_store *store, bool full)
{
    get_memory(store)->full = full;
}

void memory_spools_damage_next_append(struct spool_store *store)
{
    get_memory(store)->damages_next_append = true;
}

size_t memory_spools_count(const struct spool_store *store)
{
    return get_memory(store)->spools.count;
}

uint64_t memory_spools_count_bytes(const struct spool_store *store)
{
    uint64_t bytes = 0;
    VECTOR_FOREACH (spool, &get_memory(store)->spools) {
        bytes += spool->bytes.size;
    }
    return bytes;
}
