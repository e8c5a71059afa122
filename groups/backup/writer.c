/* Lists the names and the users first, and then has the cluster read one source after another. */
#include "groups/backup/writer.h"

#include <stdlib.h>

#define KIND(name) FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_##name

enum { RECORDED_SOURCES = 1000 }; /* In one entry of the catalog. */

struct wanted {
    struct backup_choice source; /* `is_prefix`: it was not asked for by name, so it may go. */
    uint32_t group_count;
};

struct backup_writer {
    struct backup_writer_options options;
    struct arena arena;
    Flotilla__V1__BackupHeader header;

    size_t listed_count; /* Of the choices. */
    const char *after_name;
    enum { NO_ACCOUNTS, AT_USERS, AT_ROLES } accounts; /* They page by `after_name` too. */
    VECTOR(struct wanted) wanted;
    size_t read_count; /* Of those. */
    struct buffer position;

    uint64_t group_count;
    uint64_t read_group_count;
    float source_share;

    struct backup_encoder encoder;
    struct backup_outline outline;
    size_t recorded_count; /* Of the outline's entries. */
    struct arena scratch;  /* For one request, or one response. */
};

struct backup_writer *backup_writer_create(const struct backup_writer_options *options)
{
    static const struct backup_choice everything[] = {{KIND(KEYSPACE), "", true},
                                                      {KIND(LOG), "", true}};
    struct backup_writer *writer = ALLOC(struct backup_writer);
    writer->options = *options;
    writer->after_name = "";
    flotilla__v1__backup_header__init(&writer->header);
    writer->header.whole = options->choice_count == 0;
    if (writer->header.whole) {
        writer->options.choices = everything;
        writer->options.choice_count = COUNT_OF(everything);
    }
    return writer;
}

void backup_writer_destroy(struct backup_writer *writer)
{
    VECTOR_FREE(&writer->wanted);
    buffer_free(&writer->position);
    backup_encoder_free(&writer->encoder);
    backup_outline_free(&writer->outline);
    arena_free(&writer->scratch);
    arena_free(&writer->arena);
    free(writer);
}

static bool is_listing(const struct backup_writer *writer)
{
    return writer->listed_count < writer->options.choice_count;
}

bool backup_writer_next_call(struct backup_writer *writer, struct backup_call *call)
{
    arena_reset(&writer->scratch);
    if (is_listing(writer)) {
        const struct backup_choice *choice = &writer->options.choices[writer->listed_count];
        Flotilla__V1__ListBackupSourcesRequest *request = message_create(
            &flotilla__v1__list_backup_sources_request__descriptor, &writer->scratch);
        request->kind = choice->kind;
        request->name = (char *)choice->name;
        request->is_prefix = choice->is_prefix;
        request->after_name = (char *)writer->after_name;
        *call = (struct backup_call){BACKUP_LIST_SOURCES, &request->base};
    } else if (writer->accounts == AT_USERS) {
        Flotilla__V1__ListUsersRequest *request =
            message_create(&flotilla__v1__list_users_request__descriptor, &writer->scratch);
        request->page_token = (char *)writer->after_name;
        request->with_hashes = true;
        *call = (struct backup_call){BACKUP_LIST_USERS, &request->base};
    } else if (writer->accounts == AT_ROLES) {
        Flotilla__V1__ListRolesRequest *request =
            message_create(&flotilla__v1__list_roles_request__descriptor, &writer->scratch);
        request->page_token = (char *)writer->after_name;
        *call = (struct backup_call){BACKUP_LIST_ROLES, &request->base};
    } else if (!writer->outline.is_complete) {
        const struct backup_choice *source = &writer->wanted.items[writer->read_count].source;
        Flotilla__V1__ReadBackupRequest *request =
            message_create(&flotilla__v1__read_backup_request__descriptor, &writer->scratch);
        request->kind = source->kind;
        request->name = (char *)source->name;
        request->position = slice_to_field(buffer_slice(&writer->position));
        request->expected_cluster_id = writer->header.cluster_id;
        request->max_bytes = writer->options.page_bytes;
        *call = (struct backup_call){BACKUP_READ, &request->base};
    }
    return !writer->outline.is_complete;
}

/* ---- Writing ---- */

static bool write_block(struct backup_writer *writer, const Flotilla__V1__BackupBlock *block,
                        struct buffer *bytes, struct status *status)
{
    struct backup_rows rows;
    const char *problem = backup_outline_take(&writer->outline, block, &rows, &writer->scratch);
    if (problem != NULL) {
        return status_fail(status, REASON_VERSION_UNSUPPORTED,
                           "the cluster gave a block that %s; use the cluster's own release",
                           problem);
    }
    backup_encode(&writer->encoder, block, bytes);
    return true;
}

static bool finish_if_read(struct backup_writer *writer, struct buffer *bytes,
                           struct status *status)
{
    if (writer->accounts != NO_ACCOUNTS || writer->read_count < writer->wanted.count) {
        return true;
    }
    Flotilla__V1__BackupTrailer trailer = FLOTILLA__V1__BACKUP_TRAILER__INIT;
    trailer.source_count = writer->outline.entries.count;
    Flotilla__V1__BackupBlock block = FLOTILLA__V1__BACKUP_BLOCK__INIT;
    block.body_case = BACKUP_BLOCK(TRAILER);
    block.trailer = &trailer;
    return write_block(writer, &block, bytes, status);
}

static bool take_blocks(struct backup_writer *writer, const Flotilla__V1__ReadBackupResponse *page,
                        struct buffer *bytes, struct status *status)
{
    const struct wanted *wanted = &writer->wanted.items[writer->read_count];
    if (page->gone && !wanted->source.is_prefix) {
        return status_fail(status, REASON_NOT_FOUND, "it was deleted during the backup");
    }
    for (size_t i = 0; i < page->n_blocks; i++) {
        if (!write_block(writer, page->blocks[i], bytes, status)) {
            return false;
        }
    }
    buffer_assign(&writer->position, slice_from_field(page->position));
    if (page->progress > writer->source_share && page->progress <= 1) {
        writer->source_share = page->progress;
    }
    if (writer->position.size == 0) {
        writer->read_count++;
        writer->read_group_count += wanted->group_count;
        writer->source_share = 0;
    }
    return finish_if_read(writer, bytes, status);
}

/* ---- Users and roles ---- */

static bool turn_page(struct backup_writer *writer, const char *next_token, bool is_stale,
                      struct buffer *bytes, struct status *status)
{
    if (is_stale) {
        return status_fail(status, REASON_NO_QUORUM,
                           "the catalog has no quorum, so its users may be out of date");
    }
    writer->after_name = arena_string(&writer->arena, next_token);
    if (next_token[0] == '\0') {
        writer->accounts = writer->accounts == AT_USERS ? AT_ROLES : NO_ACCOUNTS;
    }
    return finish_if_read(writer, bytes, status);
}

static bool take_users(struct backup_writer *writer, const Flotilla__V1__ListUsersResponse *page,
                       struct buffer *bytes, struct status *status)
{
    Flotilla__V1__BackupBlock block = FLOTILLA__V1__BACKUP_BLOCK__INIT;
    block.body_case = BACKUP_BLOCK(USER);
    bool ok = true;
    for (size_t i = 0; ok && i < page->n_users; i++) {
        block.user = page->users[i];
        ok = write_block(writer, &block, bytes, status);
    }
    return ok && turn_page(writer, page->next_page_token, page->stale, bytes, status);
}

static bool take_roles(struct backup_writer *writer, const Flotilla__V1__ListRolesResponse *page,
                       struct buffer *bytes, struct status *status)
{
    Flotilla__V1__BackupBlock block = FLOTILLA__V1__BACKUP_BLOCK__INIT;
    block.body_case = BACKUP_BLOCK(ROLE);
    bool ok = true;
    for (size_t i = 0; ok && i < page->n_roles; i++) {
        block.role = page->roles[i];
        ok = write_block(writer, &block, bytes, status);
    }
    return ok && turn_page(writer, page->next_page_token, page->stale, bytes, status);
}

/* ---- Listing ---- */

static int compare_sources(const struct backup_choice *a, const struct backup_choice *b)
{
    return a->kind == b->kind ? strcmp(a->name, b->name) : a->kind == KIND(KEYSPACE) ? -1 : 1;
}

static int compare_wanted(const void *left, const void *right)
{
    const struct backup_choice *a = &((const struct wanted *)left)->source;
    const struct backup_choice *b = &((const struct wanted *)right)->source;
    int order = compare_sources(a, b);
    return order != 0 ? order : a->is_prefix - b->is_prefix;
}

static bool begin_reading(struct backup_writer *writer, struct buffer *bytes, struct status *status)
{
    struct wanted *items = writer->wanted.items;
    size_t count = writer->wanted.count;
    if (count > 0) {
        qsort(items, count, sizeof *items, compare_wanted);
    }
    writer->wanted.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 ||
            compare_sources(&items[writer->wanted.count - 1].source, &items[i].source) != 0) {
            writer->group_count += items[i].group_count;
            items[writer->wanted.count++] = items[i];
        }
    }
    Flotilla__V1__BackupBlock block = FLOTILLA__V1__BACKUP_BLOCK__INIT;
    block.body_case = BACKUP_BLOCK(HEADER);
    block.header = &writer->header;
    writer->accounts = writer->header.whole ? AT_USERS : NO_ACCOUNTS;
    return write_block(writer, &block, bytes, status) && finish_if_read(writer, bytes, status);
}

static bool take_header(struct backup_writer *writer, const Flotilla__V1__BackupHeader *given,
                        struct status *status)
{
    Flotilla__V1__BackupHeader *header = &writer->header;
    if (given == NULL) {
        return status_fail(status, REASON_VERSION_UNSUPPORTED, "the server's reply is incomplete");
    }
    if (header->cluster_id == 0) {
        bool whole = header->whole;
        *header = *(Flotilla__V1__BackupHeader *)message_unpack(
            given->base.descriptor, message_pack(&given->base, &writer->scratch), &writer->arena);
        header->whole = whole;
        if (!whole) {
            header->n_tenants = header->n_witnesses = 0;
        }
    }
    return header->cluster_id == given->cluster_id ||
           status_fail(status, REASON_PRECONDITION_FAILED,
                       "the endpoints belong to different clusters");
}

static bool take_names(struct backup_writer *writer,
                       const Flotilla__V1__ListBackupSourcesResponse *page, struct buffer *bytes,
                       struct status *status)
{
    const struct backup_choice *choice = &writer->options.choices[writer->listed_count];
    if (!take_header(writer, page->header, status)) {
        return false;
    }
    for (size_t i = 0; i < page->n_sources; i++) {
        writer->after_name = arena_string(&writer->arena, page->sources[i]->name);
        VECTOR_PUSH(&writer->wanted,
                    (struct wanted){{choice->kind, writer->after_name, choice->is_prefix},
                                    page->sources[i]->group_count});
    }
    if (page->more && page->n_sources > 0) {
        return true;
    }
    if (writer->after_name[0] == '\0' && !writer->header.whole) {
        return status_fail(status, REASON_NOT_FOUND, "no %s's name starts with that prefix",
                           choice->kind == KIND(KEYSPACE) ? "keyspace" : "group");
    }
    writer->after_name = "";
    writer->listed_count++;
    return is_listing(writer) || begin_reading(writer, bytes, status);
}

bool backup_writer_take(struct backup_writer *writer, const void *response, struct buffer *bytes,
                        struct status *status)
{
    if (writer->accounts != NO_ACCOUNTS) {
        return writer->accounts == AT_USERS ? take_users(writer, response, bytes, status)
                                            : take_roles(writer, response, bytes, status);
    }
    return is_listing(writer) ? take_names(writer, response, bytes, status)
                              : take_blocks(writer, response, bytes, status);
}

/* ---- Afterwards ---- */

bool backup_writer_next_record(struct backup_writer *writer, struct backup_call *call)
{
    const struct backup_outline *outline = &writer->outline;
    if (!outline->is_complete || writer->recorded_count == outline->entries.count) {
        return false;
    }
    struct arena *arena = &writer->scratch;
    arena_reset(arena);
    Flotilla__V1__RecordBackupRequest *request =
        message_create(&flotilla__v1__record_backup_request__descriptor, arena);
    size_t count = MIN(outline->entries.count - writer->recorded_count, RECORDED_SOURCES);
    request->sources = backup_make_ids(writer->header.cluster_id, count, arena);
    for (size_t i = 0; i < count; i++) {
        const Flotilla__V1__BackupSource *source =
            outline->entries.items[writer->recorded_count++].source;
        backup_add_id(request->sources, source->kind, source->id);
    }
    request->time_ms = writer->header.time_ms;
    request->whole = writer->header.whole && writer->recorded_count == outline->entries.count;
    *call = (struct backup_call){BACKUP_RECORD, &request->base};
    return true;
}

struct backup_progress backup_writer_get_progress(const struct backup_writer *writer)
{
    struct backup_progress progress = {.bytes = writer->encoder.size};
    double done = (double)writer->read_group_count;
    if (!is_listing(writer) && writer->accounts == NO_ACCOUNTS &&
        writer->read_count < writer->wanted.count) {
        const struct wanted *wanted = &writer->wanted.items[writer->read_count];
        progress.reading = &wanted->source;
        done += (double)writer->source_share * wanted->group_count;
    }
    progress.share = done / (double)MAX(writer->group_count, 1);
    return progress;
}

const struct backup_outline *backup_writer_get_outline(const struct backup_writer *writer)
{
    return &writer->outline;
}
