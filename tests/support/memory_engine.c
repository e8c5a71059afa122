/* Each column is an immutable treap whose versions share nodes, so a cursor's snapshot and each
 * point that a crash may return to cost one reference. */
#include "tests/support/memory_engine.h"

#include "base/assert.h"
#include "base/checksum.h"
#include "base/macros.h"
#include "base/vector.h"

struct row {
    size_t references;
    uint64_t priority;
    struct slice key;
    struct slice value;
    uint8_t bytes[];
};

struct node {
    size_t references;
    struct row *row;
    struct node *left;
    struct node *right;
};

struct version {
    struct node *roots[ENGINE_COLUMN_COUNT];
};

struct memory_engine {
    struct engine engine;
    enum memory_engine_mode mode;
    struct version current;
    VECTOR(struct version) before_unflushed; /* As it was before each unflushed write. */
    size_t cursor_count;
};

struct memory_cursor {
    struct engine_cursor cursor;
    struct node *root; /* Only the range's rows. */
    bool reverse;
    VECTOR(const struct node *) path;
};

static struct row *make_row(struct slice key, struct slice value)
{
    struct row *row = alloc_bytes(sizeof *row + key.size + value.size);
    row->references = 0;
    row->priority = checksum_hash64(key, 0);
    row->key = slice_make(row->bytes, key.size);
    row->value = slice_make(row->bytes + key.size, value.size);
    slice_copy_to(key, row->bytes);
    slice_copy_to(value, row->bytes + key.size);
    return row;
}

static struct node *retain(struct node *node)
{
    if (node != NULL) {
        node->references++;
    }
    return node;
}

/* Takes over the references to the children. */
static struct node *make_node(struct row *row, struct node *left, struct node *right)
{
    struct node *node = alloc_bytes(sizeof *node);
    *node = (struct node){1, row, left, right};
    row->references++;
    return node;
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it cannot follow reference counts. */
static void release(struct node *node)
{
    if (node == NULL || --node->references > 0) {
        return;
    }
    release(node->left);
    release(node->right);
    if (--node->row->references == 0) {
        free(node->row);
    }
    free(node);
}

static struct node *take_below(struct node *node, struct slice key)
{
    if (node == NULL) {
        return NULL;
    }
    if (slice_compare(node->row->key, key) >= 0) {
        return take_below(node->left, key);
    }
    return make_node(node->row, retain(node->left), take_below(node->right, key));
}

static struct node *take_above(struct node *node, struct slice key, bool included)
{
    if (node == NULL) {
        return NULL;
    }
    int order = slice_compare(node->row->key, key);
    if (order < 0 || (order == 0 && !included)) {
        return take_above(node->right, key, included);
    }
    return make_node(node->row, take_above(node->left, key, included), retain(node->right));
}

/* Takes over both references. Every key of `low` is below every key of `high`. */
static struct node *join(struct node *low, struct node *high)
{
    if (low == NULL || high == NULL) {
        return low != NULL ? low : high;
    }
    struct node *top = low->row->priority >= high->row->priority ? low : high;
    struct node *joined =
        top == low ? make_node(low->row, retain(low->left), join(retain(low->right), high))
                   : make_node(high->row, join(low, retain(high->left)), retain(high->right));
    release(top);
    return joined;
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */

static void release_version(struct version *version)
{
    for (size_t i = 0; i < ENGINE_COLUMN_COUNT; i++) {
        release(version->roots[i]);
    }
}

static struct version retain_version(const struct version *version)
{
    for (size_t i = 0; i < ENGINE_COLUMN_COUNT; i++) {
        retain(version->roots[i]);
    }
    return *version;
}

static struct node **find_root(struct engine *engine, enum engine_column column)
{
    struct memory_engine *memory = CONTAINER_OF(engine, struct memory_engine, engine);
    ASSERT(memory->mode == MEMORY_ENGINE_LOG || column == ENGINE_COLUMN_MAIN);
    return &memory->current.roots[column];
}

static void apply_change(struct node **root, const struct engine_change *change)
{
    bool is_range = change->kind == ENGINE_DELETE_RANGE;
    ASSERT(!is_range || slice_compare(change->key, change->value) < 0);
    struct node *low = take_below(*root, change->key);
    struct node *high = take_above(*root, is_range ? change->value : change->key, is_range);
    if (change->kind == ENGINE_PUT) {
        low = join(low, make_node(make_row(change->key, change->value), NULL, NULL));
    }
    release(*root);
    *root = join(low, high);
}

static void write_changes(struct engine *engine, const struct engine_change *changes, size_t count)
{
    struct memory_engine *memory = CONTAINER_OF(engine, struct memory_engine, engine);
    if (memory->mode == MEMORY_ENGINE_STATE) {
        VECTOR_PUSH(&memory->before_unflushed, retain_version(&memory->current));
    }
    for (size_t i = 0; i < count; i++) {
        apply_change(find_root(engine, changes[i].column), &changes[i]);
    }
}

static void pace(struct engine *engine)
{
    (void)engine;
}

static void load(struct engine *engine, const struct engine_change *changes, size_t count,
                 enum engine_load kind)
{
    (void)kind;
    for (size_t i = 0; i < count; i++) {
        ASSERT(changes[i].kind != ENGINE_DELETE_RANGE);
        ASSERT(i == 0 || slice_compare(changes[i - 1].key, changes[i].key) < 0);
    }
    engine->ops->write(engine, changes, count);
}

static void flush(struct engine *engine)
{
    struct memory_engine *memory = CONTAINER_OF(engine, struct memory_engine, engine);
    VECTOR_FOREACH (version, &memory->before_unflushed) {
        release_version(version);
    }
    VECTOR_FREE(&memory->before_unflushed);
}

/* What is deleted is freed at once. */
static void reclaim(struct engine *engine, const struct engine_range *range)
{
    (void)engine;
    ASSERT(slice_compare(range->start, range->end) < 0);
}

static bool get(struct engine *engine, enum engine_column column, struct slice key,
                struct buffer *value)
{
    const struct node *node = *find_root(engine, column);
    while (node != NULL) {
        int order = slice_compare(key, node->row->key);
        if (order == 0) {
            buffer_assign(value, node->row->value);
            return true;
        }
        node = order < 0 ? node->left : node->right;
    }
    return false;
}

static void get_many(struct engine *engine, struct engine_lookups *lookups)
{
    struct buffer bytes = {0};
    for (size_t i = 0; i < lookups->count; i++) {
        for (size_t earlier = 0; earlier < i; earlier++) {
            ASSERT(!slice_equal(lookups->keys[earlier], lookups->keys[i]));
        }
        bool exists = get(engine, ENGINE_COLUMN_MAIN, lookups->keys[i], &bytes);
        struct slice value = buffer_slice(&bytes);
        lookups->take(lookups, i, exists ? &value : NULL);
    }
    buffer_free(&bytes);
}

static void descend(struct memory_cursor *cursor, const struct node *node)
{
    for (; node != NULL; node = cursor->reverse ? node->right : node->left) {
        VECTOR_PUSH(&cursor->path, node);
    }
}

static struct engine_cursor *open_cursor(struct engine *engine, const struct engine_range *range)
{
    struct memory_cursor *cursor = ALLOC(struct memory_cursor);
    struct node *below_end = take_below(*find_root(engine, range->column), range->end);
    cursor->cursor.engine = engine;
    cursor->root = take_above(below_end, range->start, true);
    cursor->reverse = range->reverse;
    release(below_end);
    descend(cursor, cursor->root);
    CONTAINER_OF(engine, struct memory_engine, engine)->cursor_count++;
    return &cursor->cursor;
}

static bool next(struct engine_cursor *opened, struct slice *key, struct slice *value)
{
    struct memory_cursor *cursor = CONTAINER_OF(opened, struct memory_cursor, cursor);
    if (cursor->path.count == 0) {
        return false;
    }
    const struct node *node = cursor->path.items[--cursor->path.count];
    descend(cursor, cursor->reverse ? node->left : node->right);
    *key = node->row->key;
    *value = node->row->value;
    return true;
}

static void skip_to(struct engine_cursor *opened, struct slice key)
{
    struct memory_cursor *cursor = CONTAINER_OF(opened, struct memory_cursor, cursor);
    struct slice passed_key;
    struct slice passed_value;
    while (cursor->path.count > 0 &&
           slice_compare(cursor->path.items[cursor->path.count - 1]->row->key, key) < 0) {
        next(opened, &passed_key, &passed_value);
    }
}

static void close_cursor(struct engine_cursor *opened)
{
    struct memory_cursor *cursor = CONTAINER_OF(opened, struct memory_cursor, cursor);
    CONTAINER_OF(opened->engine, struct memory_engine, engine)->cursor_count--;
    release(cursor->root);
    VECTOR_FREE(&cursor->path);
    free(cursor);
}

static void close_engine(struct engine *engine)
{
    struct memory_engine *memory = CONTAINER_OF(engine, struct memory_engine, engine);
    ASSERT(memory->cursor_count == 0);
    flush(engine);
    release_version(&memory->current);
    free(memory);
}

static const struct engine_ops memory_ops = {
    .write = write_changes,
    .load = load,
    .pace = pace,
    .flush = flush,
    .reclaim = reclaim,
    .get = get,
    .get_many = get_many,
    .open_cursor = open_cursor,
    .next = next,
    .skip_to = skip_to,
    .close_cursor = close_cursor,
    .close = close_engine,
};

struct engine *memory_engine_create(enum memory_engine_mode mode)
{
    struct memory_engine *memory = ALLOC(struct memory_engine);
    memory->engine.ops = &memory_ops;
    memory->mode = mode;
    return &memory->engine;
}

struct engine *memory_engine_copy(const struct engine *engine)
{
    const struct memory_engine *memory = CONTAINER_OF(engine, const struct memory_engine, engine);
    struct engine *copy = memory_engine_create(memory->mode);
    CONTAINER_OF(copy, struct memory_engine, engine)->current = retain_version(&memory->current);
    return copy;
}

size_t memory_engine_count_unflushed(const struct engine *engine)
{
    return CONTAINER_OF(engine, const struct memory_engine, engine)->before_unflushed.count;
}

void memory_engine_crash(struct engine *engine, size_t kept_writes)
{
    struct memory_engine *memory = CONTAINER_OF(engine, struct memory_engine, engine);
    if (kept_writes < memory->before_unflushed.count) {
        release_version(&memory->current);
        memory->current = retain_version(&memory->before_unflushed.items[kept_writes]);
    }
    flush(engine);
}
