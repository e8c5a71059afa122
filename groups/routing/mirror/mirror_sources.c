/* ListSources: names from this node's directory, and each log's extent from its group. */
#include "groups/routing/access/access.h"
#include "groups/routing/admin_group_views.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/mirror/mirror_log.h"
#include "groups/routing/mirror/mirror_routes.h"

enum { PAGE_SOURCES = 500 };

struct listing {
    struct route_call *call;
    Flotilla__V1__ListSourcesResponse response;
    size_t pending_count;
};

struct inquiry {
    struct listing *listing;
    Flotilla__V1__ListedSource *listed;
};

static void settle_one(struct listing *listing)
{
    if (--listing->pending_count == 0) {
        route_succeed(listing->call, &listing->response.base);
    }
}

static Flotilla__V1__ListedSource *add_source(struct listing *listing, const char *name,
                                              const Flotilla__Disk__V1__CatalogSource *source,
                                              struct directory_retention retention)
{
    struct arena *arena = listing->call->arena;
    Flotilla__Disk__V1__CatalogSource bare = *source;
    bare.n_labels = bare.metadata.len = 0;
    Flotilla__V1__ListedSource *listed =
        message_create(&flotilla__v1__listed_source__descriptor, arena);
    bare.identity = slice_to_field(arena_copy(arena, slice_from_field(source->identity)));
    listed->name = arena_string(arena, name);
    listed->source = admin_view_source(listing->call, &bare);
    listed->retention = message_create(&flotilla__v1__retention__descriptor, arena);
    listed->retention->max_age_ms = retention.max_age_ms;
    listed->retention->max_bytes = retention.max_bytes;
    listing->response.sources[listing->response.n_sources++] = listed;
    return listed;
}

static void take_extent(void *context, const struct host_reply *reply)
{
    const struct inquiry *inquiry = context;
    struct arena *arena = inquiry->listing->call->arena;
    const Flotilla__Disk__V1__LogAnswer *answer =
        status_is_ok(reply->status)
            ? message_unpack(&flotilla__disk__v1__log_answer__descriptor, reply->body, arena)
            : NULL;
    inquiry->listed->extent = answer != NULL ? mirror_log_view_extent(answer, arena) : NULL;
    settle_one(inquiry->listing);
}

static void add_log(struct listing *listing, const struct directory_group *group)
{
    struct route_call *call = listing->call;
    const Flotilla__V1__ListSourcesRequest *request = (const void *)call->request;
    struct inquiry *inquiry = ARENA_NEW(call->arena, struct inquiry);
    *inquiry = (struct inquiry){listing,
                                add_source(listing, group->name, group->source, group->retention)};
    Flotilla__Disk__V1__LogQuestion question = FLOTILLA__DISK__V1__LOG_QUESTION__INIT;
    struct buffer query = {0};
    log_question_append(&question, &query);
    listing->pending_count++;
    route_submit(call,
                 (struct host_request){.kind = request->current ? HOST_READ : HOST_FOLLOW,
                                       .group_id = group->id,
                                       .payload = buffer_slice(&query),
                                       .deadline_ms = route_limit_wait(call, SURVEY_BRIEF_WAIT_MS),
                                       .on_reply = take_extent,
                                       .context = inquiry});
    buffer_free(&query);
}

static void add_page(struct listing *listing, const char *prefix, const char *after_name)
{
    const struct directory *directory = route_get_directory(listing->call);
    bool starts = strcmp(after_name, prefix) < 0;
    const struct directory_group *group = starts ? directory_find_group(directory, prefix) : NULL;
    if (group == NULL) {
        group = directory_next_group(directory, starts ? prefix : after_name);
    }
    for (; group != NULL && strncmp(group->name, prefix, strlen(prefix)) == 0;
         group = directory_next_group(directory, group->name)) {
        if (listing->response.n_sources == PAGE_SOURCES) {
            listing->response.more = true;
            return;
        }
        if (group->source != NULL && group->source->staged == NULL &&
            access_may_see_group(listing->call, group->name)) {
            add_log(listing, group);
        }
    }
}

void route_mirror_list_sources(struct route_call *call)
{
    const Flotilla__V1__ListSourcesRequest *request = (const void *)call->request;
    if (request->is_prefix && request->kind != MIRROR_KIND(LOG)) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "only log groups are listed by a prefix");
        return;
    }
    struct mirror_target target = {0};
    if ((request->current && !route_require_current_catalog(call)) ||
        (!request->is_prefix && !mirror_find_named(call, request->kind, request->name, &target))) {
        return;
    }
    struct listing *listing = ARENA_NEW(call->arena, struct listing);
    *listing = (struct listing){call, FLOTILLA__V1__LIST_SOURCES_RESPONSE__INIT, 1};
    listing->response.sources =
        ARENA_ARRAY(call->arena, Flotilla__V1__ListedSource *, PAGE_SOURCES);
    const struct directory *directory = route_get_directory(call);
    if (request->is_prefix) {
        add_page(listing, request->name, request->after_name);
    } else if (target.is_keyspace) {
        const struct directory_keyspace *keyspace = directory_get_keyspace(directory, target.id);
        add_source(listing, keyspace->name, keyspace->source, keyspace->history)->etcd =
            keyspace->spec->etcd;
    } else {
        add_log(listing, directory_get_group(directory, target.id));
    }
    settle_one(listing);
}
