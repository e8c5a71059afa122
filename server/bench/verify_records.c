/* Every acknowledged record must be at the offset that its reply gave. Each group is read once,
 * page by page, beside its calls in the order of their offsets. */
#include "flotilla/v1/log.pb-c.h"
#include "server/bench/verify.h"

enum { PAGE_RECORDS = 16384 };

struct append {
    uint64_t offset;
    uint64_t call;
};

struct log_reader {
    struct client *client;
    const char *group;
    struct arena arena;
    const Flotilla__V1__ReadResponse *page; /* NULL before the first. */
    uint64_t page_offset;
    struct failure failure; /* After one, the group is asked no more. */
};

static void read_page(struct log_reader *reader, uint64_t offset)
{
    static const struct method method = {
        "/flotilla.v1.Log/Read", &flotilla__v1__read_response__descriptor, .effect = CALL_READS};
    Flotilla__V1__ReadRequest request = FLOTILLA__V1__READ_REQUEST__INIT;
    request.group = (char *)reader->group;
    request.start_case = FLOTILLA__V1__READ_REQUEST__START_FROM_OFFSET;
    request.from_offset = reader->page_offset = offset;
    request.limit = PAGE_RECORDS;
    arena_reset(&reader->arena);
    reader->page =
        client_call(reader->client, &method, &request.base, &reader->arena, &reader->failure);
    if (reader->page != NULL && reader->page->n_records == 0) {
        reader->page = NULL;
        failure_set(&reader->failure, "RECORD_MISSING", "the log ends too early");
    }
}

static const char *check_record(struct log_reader *reader, uint64_t offset, struct slice expected)
{
    bool needs_page = reader->page != NULL ? offset - reader->page_offset >= reader->page->n_records
                                           : reader->failure.exit_code == CLI_OK;
    if (needs_page) {
        read_page(reader, offset);
    }
    if (reader->page == NULL) {
        return reader->failure.reason;
    }
    const Flotilla__V1__Record *record = reader->page->records[offset - reader->page_offset];
    bool is_right =
        record->offset == offset && slice_equal(slice_from_field(record->data), expected);
    return is_right ? NULL : "WRONG_RECORD";
}

static int compare_offsets(const void *a, const void *b)
{
    uint64_t left = ((const struct append *)a)->offset;
    uint64_t right = ((const struct append *)b)->offset;
    return (left > right) - (left < right);
}

/* Returns how many. */
static size_t list_appends(const load_ledger *ledger, size_t group, size_t group_count,
                           struct append *appends)
{
    size_t count = 0;
    for (size_t call = group; call < ledger->count; call += group_count) {
        if (ledger->items[call] != LOAD_IN_DOUBT) {
            appends[count++] = (struct append){ledger->items[call], call};
        }
    }
    qsort(appends, count, sizeof *appends, compare_offsets);
    return count;
}

uint64_t verify_records(struct client *client, const struct workload *workload,
                        const struct workload_shape *shape, const struct load_plan *plan,
                        struct load_result *result)
{
    uint64_t right_count = 0;
    struct append *appends =
        alloc_zeroed(plan->ledger->count / shape->group_count + 1, sizeof *appends);
    for (size_t group = 0; group < shape->group_count; group++) {
        struct log_reader reader = {.client = client, .group = shape->groups[group]};
        size_t count = list_appends(plan->ledger, group, shape->group_count, appends);
        for (const struct append *append = appends; append < appends + count; append++) {
            for (size_t i = 0; i < shape->batch_size; i++) {
                const char *error = check_record(&reader, append->offset + i,
                                                 workload_get_record(workload, append->call, i));
                if (error != NULL) {
                    load_count_errors(result, error, 1);
                }
                right_count += error == NULL;
            }
        }
        arena_free(&reader.arena);
    }
    free(appends);
    return right_count;
}
