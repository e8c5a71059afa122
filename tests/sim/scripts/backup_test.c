/* Backups and restores, with a split, a trim, a kill or a rival at a chosen call. */
#include "groups/routing/admin_routes.h"
#include "groups/routing/kv_routes.h"
#include "groups/routing/log_routes.h"
#include "tests/sim/checks/backup_rules.h"
#include "tests/sim/checks/chronicle.h"
#include "tests/sim/load/backup_job.h"
#include "tests/sim/scripts/shards.h"

#define KIND(name) FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_##name

enum { PAGE_BYTES = 1000, RECORD_COUNT = 30, PATIENCE_MS = SHARDS_PATIENCE_MS };

static const struct backup_choice both[] = {{KIND(KEYSPACE), "s", false}, {KIND(LOG), "g", false}};

static const void *call(struct sim *sim, route_handler *handler, const ProtobufCMessage *request)
{
    return script_succeed(sim, script_call(sim, 1, handler, request), PATIENCE_MS);
}

static void append(struct sim *sim, int count)
{
    ProtobufCBinaryData record = slice_to_field(slice_make(shards_value, sizeof shards_value));
    Flotilla__V1__ProposeRequest propose = FLOTILLA__V1__PROPOSE_REQUEST__INIT;
    propose.group = "g";
    propose.records = &record;
    propose.n_records = 1;
    while (count-- > 0) {
        call(sim, route_log_propose, &propose.base);
    }
}

static void make_log(struct sim *sim)
{
    Flotilla__V1__CreateGroupRequest create = FLOTILLA__V1__CREATE_GROUP_REQUEST__INIT;
    create.name = "g";
    call(sim, route_admin_create_group, &create.base);
    append(sim, RECORD_COUNT);
}

static void rewrite_keys(struct sim *sim, int step)
{
    for (int i = 0; i < KEY_COUNT; i += step) {
        script_succeed(sim, shards_put(sim, 1, shards_name_key(i)), PATIENCE_MS);
    }
}

/* Runs the job until it has had that many answers, or for zero to its end. */
static struct backup_job *run(struct backup_job *job, uint64_t max_answers)
{
    job->max_answers = max_answers;
    backup_job_resume(job);
    backup_job_await(job, PATIENCE_MS);
    return job;
}

static struct backup_job *begin_backup(struct sim *sim, const struct backup_choice *choices,
                                       size_t count, uint64_t max_answers)
{
    return run(backup_job_take(sim, &(struct backup_writer_options){choices, count, PAGE_BYTES}),
               max_answers);
}

static struct backup_image *end_backup(struct backup_job *job)
{
    struct backup_image *image = job->has_ended ? job->image : run(job, 0)->image;
    assert_non_null(image);
    backup_job_destroy(job);
    return image;
}

static enum reason end_restore(struct backup_job *job)
{
    enum reason reason = run(job, 0)->status.reason;
    backup_job_destroy(job);
    return reason;
}

/* How many of the sources are now as in the backup. */
static size_t count_restored(struct sim *sim, const struct backup_image *image)
{
    size_t count = image->outline.entries.count;
    struct backup_image *now = end_backup(begin_backup(sim, both, count, 0));
    size_t restored_count = 0;
    for (size_t i = 0; i < count; i++) {
        restored_count += backup_is_restored(image, both[i].name, now, both[i].name);
    }
    backup_image_destroy(now);
    return restored_count;
}

SCRIPT(a_split_and_writes_inside_a_cut_leave_each_key_in_one_cut_of_one_moment, 3)
{
    shards_make_parent(sim);
    uint64_t first_serial = chronicle_get_serial(sim);
    struct backup_job *job = begin_backup(sim, both, 1, 4);
    rewrite_keys(sim, 3);
    script_succeed(sim, shards_split(sim, "20", true), PATIENCE_MS);
    run(job, job->answer_count + 3);
    rewrite_keys(sim, 2);
    struct backup_image *image = end_backup(job);

    backup_check_cuts(sim, image, first_serial);
    assert_int_equal(image->outline.abandoned_cuts.count, 1);
    assert_int_equal(image->cuts.count, 2);
    assert_int_equal(image->outline.entries.items[0].counts.rows, KEY_COUNT);

    rewrite_keys(sim, 1);
    assert_int_equal(end_restore(backup_job_restore(sim, image, "", true)), REASON_OK);
    assert_int_equal(count_restored(sim, image), 1);
    backup_image_destroy(image);
}

SCRIPT(a_trim_ahead_of_the_reader_starts_a_logs_cut_again, 3)
{
    make_log(sim);
    struct backup_job *job = begin_backup(sim, both + 1, 1, 3);
    Flotilla__V1__TrimRequest trim = FLOTILLA__V1__TRIM_REQUEST__INIT;
    trim.group = "g";
    trim.before_offset = RECORD_COUNT - 2;
    call(sim, route_log_trim, &trim.base);
    append(sim, 3);
    uint64_t first_serial = chronicle_get_serial(sim);
    struct backup_image *image = end_backup(job);

    backup_check_cuts(sim, image, first_serial);
    assert_int_equal(image->outline.abandoned_cuts.count, 1);
    assert_int_equal(image->cuts.items[0].records.count, 5);
    backup_image_destroy(image);
}

SCRIPT(a_source_that_is_replaced_while_it_is_read_is_backed_up_as_its_successor, 3)
{
    shards_make_parent(sim);
    struct backup_image *first = end_backup(begin_backup(sim, both, 1, 0));
    rewrite_keys(sim, 2);
    struct backup_job *job = begin_backup(sim, both, 1, 4);
    assert_int_equal(end_restore(backup_job_restore(sim, first, "", true)), REASON_OK);
    struct backup_image *second = end_backup(job);

    assert_int_equal(second->outline.entries.count, 1);
    assert_true(backup_is_restored(first, "s", second, "s"));
    backup_image_destroy(first);
    backup_image_destroy(second);
}

SCRIPT(a_source_that_is_deleted_while_it_is_read_fails_only_a_backup_that_names_it, 3)
{
    shards_make_parent(sim);
    struct backup_job *named = begin_backup(sim, both, 1, 3);
    struct backup_job *whole = begin_backup(sim, NULL, 0, 1);
    while (backup_writer_get_outline(whole->writer)->entries.count < 2) {
        run(whole, whole->answer_count + 1);
    }
    Flotilla__V1__DeleteKeyspaceRequest deletion = FLOTILLA__V1__DELETE_KEYSPACE_REQUEST__INIT;
    deletion.name = "s";
    deletion.confirm = true;
    call(sim, route_admin_delete_keyspace, &deletion.base);

    assert_int_equal(end_restore(named), REASON_NOT_FOUND);
    struct backup_image *image = end_backup(whole);
    assert_int_equal(image->outline.entries.count, 1);
    assert_non_null(backup_image_find(image, "default"));
    backup_image_destroy(image);
}

static size_t count_keyspaces_and_groups(struct sim *sim)
{
    Flotilla__V1__GetStatusRequest request = FLOTILLA__V1__GET_STATUS_REQUEST__INIT;
    const Flotilla__V1__GetStatusResponse *status =
        call(sim, route_admin_get_status, &request.base);
    return status->keyspace_count + status->group_count;
}

static void a_restore_that_is_killed_after_any_call_changes_all_or_nothing(void **state)
{
    (void)state;
    struct sim *sim = script_begin(1, 3);
    shards_make_parent(sim);
    make_log(sim);
    struct backup_image *old = end_backup(begin_backup(sim, both, 2, 0));
    rewrite_keys(sim, 2);
    append(sim, 2);
    struct backup_image *current = end_backup(begin_backup(sim, both, 2, 0));
    size_t source_count = count_keyspaces_and_groups(sim);

    uint64_t answer_count = 0;
    for (bool has_finished = false; !has_finished;) {
        sim->rng.state = 1; /* So that every attempt cuts the blocks alike. */
        struct backup_job *job = backup_job_restore(sim, old, "", true);
        answer_count++;
        has_finished = run(job, answer_count)->has_asked_to_finish;
        backup_job_destroy(job);
        assert_int_equal(count_restored(sim, has_finished ? old : current), 2);
    }
    assert_true(answer_count > 15);
    assert_int_equal(count_keyspaces_and_groups(sim), source_count);
    backup_image_destroy(old);
    backup_image_destroy(current);
    script_end(sim);
}

SCRIPT(a_restore_whose_calls_are_all_repeated_comes_out_the_same, 3)
{
    shards_make_parent(sim);
    make_log(sim);
    struct backup_image *image = end_backup(begin_backup(sim, both, 2, 0));
    rewrite_keys(sim, 2);
    append(sim, 2);
    struct backup_job *job = backup_job_restore(sim, image, "", true);
    job->lost_percent = 60;
    assert_int_equal(end_restore(job), REASON_OK);
    assert_int_equal(count_restored(sim, image), 2);
    backup_image_destroy(image);
}

SCRIPT(of_two_restores_to_one_name_the_later_wins_and_the_earlier_says_so, 3)
{
    shards_make_parent(sim);
    struct backup_image *first = end_backup(begin_backup(sim, both, 1, 0));
    rewrite_keys(sim, 2);
    struct backup_image *second = end_backup(begin_backup(sim, both, 1, 0));
    rewrite_keys(sim, 3);
    struct backup_job *earlier = run(backup_job_restore(sim, first, "", true), 3);
    struct backup_job *later = run(backup_job_restore(sim, second, "", true), 3);

    assert_int_equal(end_restore(earlier), REASON_NOT_FOUND);
    assert_int_equal(end_restore(later), REASON_OK);
    assert_int_equal(count_restored(sim, second), 1);
    backup_image_destroy(first);
    backup_image_destroy(second);
}

SCRIPT(what_takes_the_name_during_a_restore_is_not_replaced, 3)
{
    shards_make_parent(sim);
    struct backup_image *image = end_backup(begin_backup(sim, both, 1, 0));
    struct backup_job *job = run(backup_job_restore(sim, image, "new-", false), 3);
    Flotilla__V1__CreateKeyspaceRequest create = FLOTILLA__V1__CREATE_KEYSPACE_REQUEST__INIT;
    create.name = "new-s";
    call(sim, route_admin_create_keyspace, &create.base);
    size_t source_count = count_keyspaces_and_groups(sim);

    assert_int_equal(end_restore(job), REASON_ALREADY_EXISTS);
    assert_int_equal(count_keyspaces_and_groups(sim), source_count - 2);
    backup_image_destroy(image);
}

SCRIPT(a_file_that_changes_after_it_was_verified_restores_nothing, 3)
{
    shards_make_parent(sim);
    struct backup_image *first = end_backup(begin_backup(sim, both, 1, 0));
    rewrite_keys(sim, 2);
    struct backup_image *second = end_backup(begin_backup(sim, both, 1, 0));
    rewrite_keys(sim, 3);
    struct backup_image *current = end_backup(begin_backup(sim, both, 1, 0));
    struct backup_job *job = backup_job_restore(sim, first, "", true);
    job->input.rest = buffer_slice(&second->bytes);

    assert_int_equal(end_restore(job), REASON_INVALID_ARGUMENT);
    assert_int_equal(count_restored(sim, current), 1);
    backup_image_destroy(first);
    backup_image_destroy(second);
    backup_image_destroy(current);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_split_and_writes_inside_a_cut_leave_each_key_in_one_cut_of_one_moment),
        cmocka_unit_test(a_trim_ahead_of_the_reader_starts_a_logs_cut_again),
        cmocka_unit_test(a_source_that_is_replaced_while_it_is_read_is_backed_up_as_its_successor),
        cmocka_unit_test(
            a_source_that_is_deleted_while_it_is_read_fails_only_a_backup_that_names_it),
        cmocka_unit_test(a_restore_that_is_killed_after_any_call_changes_all_or_nothing),
        cmocka_unit_test(a_restore_whose_calls_are_all_repeated_comes_out_the_same),
        cmocka_unit_test(of_two_restores_to_one_name_the_later_wins_and_the_earlier_says_so),
        cmocka_unit_test(what_takes_the_name_during_a_restore_is_not_replaced),
        cmocka_unit_test(a_file_that_changes_after_it_was_verified_restores_nothing),
    };
    return cmocka_run_group_tests_name("backup", tests, NULL, NULL);
}
