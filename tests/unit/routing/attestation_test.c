/* Shows what counts as proof that a lost voter is fenced. */
#include "groups/routing/attestation.h"

#include "base/ed25519.h"
#include "base/macros.h"
#include "base/message.h"
#include "tests/support/unit.h"

enum { ADA, BEN, STRANGER, SIGNER_COUNT };

static const struct fence_claim claim = {
    .group_id = 7, .from = {1, 2}, .to = {1, 3}, .node_id = 4, .node_name = "n4"};

static struct arena arena;
static struct directory *directory;
static struct ed25519_signer *signers[SIGNER_COUNT];
static struct status status;

static int set_up(void **state)
{
    (void)state;
    directory = directory_create();
    for (size_t i = 0; i < SIGNER_COUNT; i++) {
        signers[i] = ed25519_signer_create((uint8_t[ED25519_KEY_BYTES]){(uint8_t)i});
    }
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    for (size_t i = 0; i < SIGNER_COUNT; i++) {
        ed25519_signer_destroy(signers[i]);
    }
    directory_destroy(directory);
    arena_free(&arena);
    return 0;
}

static void appoint_ada_and_ben(void)
{
    Flotilla__Disk__V1__CatalogWitness *both[2];
    for (size_t i = ADA; i <= BEN; i++) {
        both[i] = message_create(&flotilla__disk__v1__catalog_witness__descriptor, &arena);
        both[i]->name = i == ADA ? "ada" : "ben";
        both[i]->public_key = slice_to_field(ed25519_get_public_key(signers[i]));
    }
    Flotilla__Disk__V1__CatalogWitnesses all = FLOTILLA__DISK__V1__CATALOG_WITNESSES__INIT;
    all.witnesses = both;
    all.n_witnesses = COUNT_OF(both);
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_WITNESSES;
    change.witnesses = &all;
    directory_apply(directory, &change);
}

static Flotilla__V1__Receipt *sign(size_t signer, struct fence_claim signed_claim)
{
    struct buffer statement = {0};
    fence_claim_encode(&signed_claim, &statement);
    uint8_t *signature = arena_bytes(&arena, ED25519_SIGNATURE_BYTES);
    ed25519_sign(signers[signer], buffer_slice(&statement), signature);
    buffer_free(&statement);
    Flotilla__V1__Receipt *receipt = message_create(&flotilla__v1__receipt__descriptor, &arena);
    receipt->public_key = slice_to_field(ed25519_get_public_key(signers[signer]));
    receipt->signature = slice_to_field(slice_make(signature, ED25519_SIGNATURE_BYTES));
    return receipt;
}

/* Receipts may be NULL, the first only if the second is. */
static bool check(uint64_t node_id, bool operator_word, Flotilla__V1__Receipt *first,
                  Flotilla__V1__Receipt *second)
{
    Flotilla__V1__Attestation attestation = FLOTILLA__V1__ATTESTATION__INIT;
    attestation.node_id = node_id;
    attestation.operator_word = operator_word;
    attestation.receipts = (Flotilla__V1__Receipt *[]){first, second};
    attestation.n_receipts = (first != NULL) + (second != NULL);
    return attestation_check(directory, &claim, (Flotilla__V1__Attestation *[]){&attestation}, 1,
                             &status);
}

static void without_witnesses_it_takes_the_operators_word_on_that_node(void **state)
{
    (void)state;
    assert_false(attestation_check(directory, &claim, NULL, 0, &status));
    assert_false(check(4, false, sign(ADA, claim), NULL));
    assert_false(check(5, true, NULL, NULL));
    assert_true(check(4, true, NULL, NULL));
}

static void with_witnesses_it_takes_each_of_them_and_nothing_else(void **state)
{
    (void)state;
    appoint_ada_and_ben();
    assert_false(check(4, true, NULL, NULL));
    assert_false(check(4, true, sign(ADA, claim), sign(ADA, claim)));
    assert_false(check(4, true, sign(ADA, claim), sign(STRANGER, claim)));
    assert_non_null(strstr(status.message, "witness 'ben' has given no receipt for node 'n4'"));
    assert_true(check(4, false, sign(BEN, claim), sign(ADA, claim)));
}

static void a_receipt_holds_for_nothing_but_what_was_signed(void **state)
{
    (void)state;
    appoint_ada_and_ben();
    struct fence_claim others[] = {claim, claim, claim, claim, claim, claim, claim};
    others[0].group_id++;
    others[1].from.cluster_id++;
    others[2].from.epoch++;
    others[3].to.cluster_id++;
    others[4].to.epoch++;
    others[5].node_id++;
    others[6].node_name = "n5";
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_false(check(4, false, sign(ADA, claim), sign(BEN, others[i])));
        assert_non_null(strstr(status.message, "for another plan"));
    }

    Flotilla__V1__Receipt *cut = sign(BEN, claim);
    cut->signature.len--;
    assert_false(check(4, false, sign(ADA, claim), cut));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(without_witnesses_it_takes_the_operators_word_on_that_node,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(with_witnesses_it_takes_each_of_them_and_nothing_else,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_receipt_holds_for_nothing_but_what_was_signed, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests_name("attestation", tests, NULL, NULL);
}
