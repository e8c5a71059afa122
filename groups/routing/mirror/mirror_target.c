/* Looks mirrors up in the directory, and encodes their notes. */
#include "groups/routing/mirror/mirror_target.h"

#include "base/reader.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/routing/admin_lookups.h"
#include "groups/routing/log_proposal.h"

enum { NOTE_VERSION = 1 };

bool mirror_check_kind(struct route_call *call, Flotilla__V1__SourceKind kind)
{
    if (kind != MIRROR_KIND(LOG) && kind != MIRROR_KIND(KEYSPACE)) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "the kind is unknown; use log or keyspace");
        return false;
    }
    return true;
}

bool mirror_find_named(struct route_call *call, Flotilla__V1__SourceKind kind, const char *name,
                       struct mirror_target *target)
{
    if (!mirror_check_kind(call, kind)) {
        return false;
    }
    *target = (struct mirror_target){.call = call, .is_keyspace = kind == MIRROR_KIND(KEYSPACE)};
    if (target->is_keyspace) {
        const struct directory_keyspace *keyspace = route_find_keyspace(call, name);
        if (keyspace != NULL) {
            target->id = keyspace->id;
        }
        return keyspace != NULL;
    }
    const struct directory_group *group = log_find_unmetered(call, name);
    if (group != NULL) {
        target->id = group->id;
    }
    return group != NULL;
}

static const Flotilla__Disk__V1__CatalogSource *find_source(const struct mirror_target *target)
{
    return source_find(route_get_directory(target->call), mirror_get_source_id(target));
}

const Flotilla__Disk__V1__CatalogSource *mirror_get_source(const struct mirror_target *target)
{
    const Flotilla__Disk__V1__CatalogSource *source = find_source(target);
    if (source == NULL) {
        route_refuse(target->call, REASON_NOT_FOUND, "the mirror has been deleted");
    }
    return source;
}

const struct directory_keyspace *mirror_get_keyspace(const struct mirror_target *target)
{
    return mirror_get_source(target) != NULL
               ? directory_get_keyspace(route_get_directory(target->call), target->id)
               : NULL;
}

bool mirror_find_opened(struct route_call *call, const Flotilla__V1__MirrorHandle *handle,
                        struct mirror_target *target)
{
    if (handle == NULL || handle->cluster_id == 0 || handle->copier == 0) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "pass the handle that OpenMirror gave");
        return false;
    }
    if (!mirror_check_kind(call, handle->kind) || !admin_check_cluster(call, handle->cluster_id)) {
        return false;
    }
    *target = (struct mirror_target){call, handle->kind == MIRROR_KIND(KEYSPACE), handle->id};
    if (find_source(target) == NULL && !route_require_current_catalog(call)) {
        return false;
    }
    const Flotilla__Disk__V1__CatalogSource *source = mirror_get_source(target);
    if (source != NULL && !source->mirror) {
        route_refuse(call, REASON_PRECONDITION_FAILED,
                     "the mirror has been promoted, and takes no more copies");
        return false;
    }
    return source != NULL;
}

Flotilla__Disk__V1__CatalogSource *mirror_read_original(struct route_call *call,
                                                        const Flotilla__V1__Handshake *original)
{
    if (original == NULL) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "pass the original's handshake");
        return NULL;
    }
    Flotilla__Disk__V1__CatalogSource *source =
        message_create(&flotilla__disk__v1__catalog_source__descriptor, call->arena);
    source->identity = original->identity;
    source->anchor_time_ms = original->anchor_time_ms;
    source->original_lineage = original->lineage;
    source->original_revision = original->revision;
    source->metadata = original->metadata;
    source->n_labels = original->n_labels;
    source->labels = ARENA_ARRAY(call->arena, Flotilla__Disk__V1__SourceLabel *, source->n_labels);
    for (size_t i = 0; i < source->n_labels; i++) {
        source->labels[i] =
            message_create(&flotilla__disk__v1__source_label__descriptor, call->arena);
        source->labels[i]->name = original->labels[i]->name;
        source->labels[i]->value = original->labels[i]->value;
    }
    struct status status;
    if (!catalog_check_original(source, &status)) {
        route_fail(call, &status);
        return NULL;
    }
    return source;
}

void mirror_change_source(const struct mirror_target *target,
                          Flotilla__Disk__V1__CatalogCommand__ChangeSource *change,
                          catalog_call_handler *handler, void *context)
{
    *(target->is_keyspace ? &change->keyspace_id : &change->group_id) = target->id;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_CHANGE_SOURCE;
    command.change_source = change;
    catalog_call_submit(target->call, &command, handler, context);
}

struct slice mirror_note_encode(struct mirror_note note, struct arena *arena)
{
    struct buffer bytes = {0};
    buffer_append_u8(&bytes, NOTE_VERSION);
    buffer_append_u64(&bytes, note.copier);
    message_append(&note.progress->base, &bytes);
    struct slice encoded = arena_copy(arena, buffer_slice(&bytes));
    buffer_free(&bytes);
    return encoded;
}

bool mirror_note_decode(struct route_call *call, struct slice bytes, struct mirror_note *note)
{
    struct reader reader = reader_make(bytes);
    bool is_known = bytes.size == 0 || reader_take_u8(&reader) == NOTE_VERSION;
    note->copier = bytes.size > 0 ? reader_take_u64(&reader) : 0;
    note->progress =
        message_unpack(&flotilla__v1__mirror_progress__descriptor, reader.rest, call->arena);
    if (!is_known || reader.failed || note->progress == NULL) {
        route_refuse(call, REASON_VERSION_UNSUPPORTED,
                     "the mirror's progress could not be read; upgrade this node");
        return false;
    }
    return true;
}
