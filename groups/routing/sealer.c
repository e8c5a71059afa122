/* Keeps a task for each unfinished seal, which tries again after each pause. */
#include "groups/routing/sealer.h"

#include "base/assert.h"
#include "base/containers.h"
#include "groups/common/limits.h"
#include "groups/routing/router_parts.h"
#include "groups/routing/source_seal.h"

/* A caller that is still there is done by then. */
enum { PAUSE_MS = 1000 };

struct task {
    UT_hash_handle hh;
    struct source_id source;
    struct sealer *sealer;
    struct arena arena;
};

struct sealer {
    struct router *router;
    bool leading;
    struct task *tasks;
};

struct sealer *sealer_create(struct router *router)
{
    struct sealer *sealer = ALLOC(struct sealer);
    sealer->router = router;
    return sealer;
}

void sealer_destroy(struct sealer *sealer)
{
    ASSERT(sealer->tasks == NULL);
    free(sealer);
}

/* A mirror's seal is for its copier to finish. */
static bool is_unfinished(const Flotilla__Disk__V1__CatalogSource *source)
{
    return source != NULL && source->seal == FLOTILLA__DISK__V1__SEAL__SEAL_BEGUN &&
           !source->mirror;
}

static uint64_t get_now_ms(const struct sealer *sealer)
{
    return sealer->router->platform->now_ms(sealer->router->platform);
}

static void run_task(void *context, bool closed);

static void pause_task(void *context, const struct status *status)
{
    (void)status;
    struct task *task = context;
    host_call_later(task->sealer->router->host, get_now_ms(task->sealer) + PAUSE_MS, run_task,
                    task);
}

static void run_task(void *context, bool closed)
{
    struct task *task = context;
    struct sealer *sealer = task->sealer;
    arena_free(&task->arena);
    if (closed || !sealer->leading ||
        !is_unfinished(source_find(sealer->router->directory, task->source))) {
        HASH_DEL(sealer->tasks, task);
        free(task);
        return;
    }
    source_seal(sealer->router,
                &(struct seal_order){.source = task->source,
                                     .arena = &task->arena,
                                     .deadline_ms = get_now_ms(sealer) + LIMIT_DEFAULT_TIMEOUT_MS,
                                     .on_end = pause_task,
                                     .context = task});
}

static void review(struct sealer *sealer, struct source_id id,
                   const Flotilla__Disk__V1__CatalogSource *source)
{
    if (!is_unfinished(source)) {
        return;
    }
    struct task *task = NULL;
    HASH_FIND(hh, sealer->tasks, &id, sizeof(id), task);
    if (task == NULL) {
        task = ALLOC(struct task);
        *task = (struct task){.source = id, .sealer = sealer};
        HASH_ADD(hh, sealer->tasks, source, sizeof(id), task);
        pause_task(task, NULL);
    }
}

static void review_all(struct sealer *sealer)
{
    const struct directory *directory = sealer->router->directory;
    for (const struct directory_group *group = directory_next_group(directory, ""); group != NULL;
         group = directory_next_group(directory, group->name)) {
        review(sealer, (struct source_id){.group_id = group->id}, group->source);
    }
    for (const struct directory_keyspace *keyspace = directory_next_keyspace(directory, "");
         keyspace != NULL; keyspace = directory_next_keyspace(directory, keyspace->name)) {
        review(sealer, (struct source_id){.keyspace_id = keyspace->id}, keyspace->source);
    }
}

void sealer_hear_change(struct sealer *sealer, const Flotilla__Disk__V1__CatalogChange *change)
{
    if (!sealer->leading) {
        return;
    }
    if (change->what_case == FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_GROUP) {
        review(sealer, (struct source_id){.group_id = change->group->origin->id},
               change->group->source);
    } else if (change->what_case == FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_KEYSPACE) {
        review(sealer, (struct source_id){.keyspace_id = change->keyspace->id},
               change->keyspace->source);
    } else if (change->what_case == FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_LOADED) {
        review_all(sealer);
    }
}

void sealer_hear_activity(struct sealer *sealer, const struct host_activity *activity)
{
    if (activity->group_id == CATALOG_GROUP_ID && activity->leading != sealer->leading) {
        sealer->leading = activity->leading;
        if (sealer->leading) {
            review_all(sealer);
        }
    }
}
