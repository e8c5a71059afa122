/* Which openings of a link a node accepts. */
#include "server/peers/protocol.h"

#include "tests/support/unit.h"

static const struct secret secret = {true, {1}};
static const struct founder founders[] = {
    {"n1", .incarnation = 11}, {"n2", .incarnation = 22}, {"n3", .incarnation = 33}};
static const struct membership n1 = {{7, founders, 3}, 1, &secret};
static const struct membership n2 = {{7, founders, 3}, 2, &secret};

static enum reason open_to_n2(const struct membership *caller, uint64_t to_node_id)
{
    struct arena arena = {0};
    struct status status = {0};
    link_request_check(&n2, link_request_make(caller, to_node_id, PEER_LANE_APPEND, &arena),
                       &status);
    arena_free(&arena);
    return status.reason;
}

static void a_member_is_accepted_by_the_node_that_it_meant(void **state)
{
    (void)state;
    assert_int_equal(open_to_n2(&n1, 2), REASON_OK);
    assert_int_equal(open_to_n2(&n1, 3), REASON_PERMISSION_DENIED);
    assert_int_equal(open_to_n2(&n2, 2), REASON_PERMISSION_DENIED);
}

static void another_secret_cluster_or_incarnation_is_refused(void **state)
{
    (void)state;
    struct membership caller = n1;
    caller.secret = &(struct secret){true, {2}};
    assert_int_equal(open_to_n2(&caller, 2), REASON_UNAUTHENTICATED);

    caller = n1;
    caller.founding.cluster_id++;
    assert_int_equal(open_to_n2(&caller, 2), REASON_LINEAGE_MISMATCH);

    caller = n1;
    caller.founding.founders = &(struct founder){"n1", .incarnation = 12};
    assert_int_equal(open_to_n2(&caller, 2), REASON_PERMISSION_DENIED);
}

static void the_proof_covers_the_sender(void **state)
{
    (void)state;
    struct arena arena = {0};
    struct status status;
    Flotilla__Peer__V1__LinkRequest *request = link_request_make(&n1, 2, PEER_LANE_CONTROL, &arena);
    request->from_node_id = 3;
    request->from_incarnation = 33;
    assert_false(link_request_check(&n2, request, &status));
    assert_int_equal(status.reason, REASON_UNAUTHENTICATED);
    arena_free(&arena);
}

static void a_proof_serves_one_purpose_and_needs_a_secret(void **state)
{
    (void)state;
    struct claim claim = {PROOF_GREET_REQUEST, slice_from_text("nonce"), SLICE_EMPTY};
    struct proof proof = secret_prove(&secret, claim);
    assert_true(secret_check_proof(&secret, claim, proof_slice(&proof)));
    assert_false(secret_check_proof(&secret, claim, SLICE_EMPTY));

    struct proof under_zeros = secret_prove(&(struct secret){.present = true}, claim);
    assert_false(secret_check_proof(&(struct secret){0}, claim, proof_slice(&under_zeros)));

    claim.purpose = PROOF_GREET_RESPONSE;
    assert_false(secret_check_proof(&secret, claim, proof_slice(&proof)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_member_is_accepted_by_the_node_that_it_meant),
        cmocka_unit_test(another_secret_cluster_or_incarnation_is_refused),
        cmocka_unit_test(the_proof_covers_the_sender),
        cmocka_unit_test(a_proof_serves_one_purpose_and_needs_a_secret),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
