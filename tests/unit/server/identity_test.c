/* Shows how a node keeps its key and reads its secret, across reloads and restarts. */
#include "server/peers/identity.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "server/peers/certificate.h"
#include "tests/support/unit.h"

#define TEST(name) static void name(void **state __attribute__((unused)))
#define OLD_SECRET "0123456789abcdef"
#define NEW_SECRET "fedcba9876543210"

static char directory[32];
static struct identity_options options;
static struct identity *identity;
static struct refusal refusal;

static int enter_directory(void **state)
{
    (void)state;
    strcpy(directory, "/tmp/flotilla-identity-XXXXXX");
    options = (struct identity_options){.name = "n1", .directory = directory};
    return mkdtemp(directory) != NULL ? chdir(directory) : -1;
}

static void stop(void)
{
    if (identity != NULL) {
        identity_close(identity);
        identity = NULL;
    }
}

static int remove_directory(void **state)
{
    (void)state;
    stop();
    DIR *listing = opendir(".");
    for (struct dirent *file = NULL; listing != NULL && (file = readdir(listing)) != NULL;) {
        (void)unlink(file->d_name);
    }
    return listing != NULL && closedir(listing) == 0 ? rmdir(directory) : -1;
}

static void write_file(const char *name, const char *text)
{
    FILE *file = fopen(name, "w");
    assert_true(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void issue_certificate(const char *slot)
{
    struct buffer text = {0};
    certificate_make(slot, &text);
    buffer_append_u8(&text, 0);
    write_file("issued", (const char *)text.data);
    buffer_free(&text);
    options.certificate_file = options.key_file = "issued";
}

static struct pin restart(void)
{
    stop();
    identity = identity_open(&options, &refusal);
    assert_non_null(identity);
    options.key_is_known = true;
    return identity_get_pin(identity);
}

static void assert_pin(struct pin actual, struct pin expected)
{
    assert_true(pin_equal(&actual, &expected));
}

static struct pin get_next_pin(void)
{
    struct pin pin;
    assert_true(identity_find_next_pin(identity, &pin));
    return pin;
}

static void assert_start_refused(enum exit_code exit_code, const char *cause)
{
    stop();
    assert_null(identity_open(&options, &refusal));
    assert_int_equal(refusal.exit_code, exit_code);
    assert_non_null(strstr(refusal.message, cause));
}

static void assert_switches_to(struct pin next)
{
    assert_true(identity_use_next_key(identity, &next, &refusal));
    struct arena arena = {0};
    assert_memory_equal(rpc_tls_describe_own(identity_get_tls(identity), &arena)->key_hash,
                        next.bytes, PIN_BYTES);
    arena_free(&arena);
    assert_pin(restart(), next);
    assert_false(identity_find_next_pin(identity, &next));
}

TEST(a_node_makes_one_key_and_keeps_it_to_itself)
{
    struct pin first = restart();
    assert_pin(restart(), first);
    struct stat facts;
    assert_int_equal(stat("peer-key.pem", &facts), 0);
    assert_int_equal(facts.st_mode & 0777, 0600);
}

TEST(a_known_key_that_is_lost_or_damaged_is_not_replaced)
{
    restart();
    write_file("peer-key.pem", "-----BEGIN");
    assert_start_refused(EXIT_CODE_DAMAGED, "is damaged");
    assert_int_equal(unlink("peer-key.pem"), 0);
    assert_start_refused(EXIT_CODE_DAMAGED, "is missing");
}

TEST(a_new_key_waits_through_restarts_until_it_is_taken_into_use)
{
    struct pin first = restart();
    write_file("peer-key.next", "");
    assert_true(identity_reload(identity, &refusal));
    struct pin next = get_next_pin();
    assert_false(pin_equal(&first, &next));
    assert_pin(restart(), first);
    assert_pin(get_next_pin(), next);
    assert_false(identity_use_next_key(identity, &first, &refusal));
    assert_switches_to(next);
}

TEST(a_crash_before_the_waiting_key_is_removed_starts_no_other_rotation)
{
    struct pin pin = restart();
    assert_int_equal(link("peer-key.pem", "peer-key.next"), 0);
    assert_pin(restart(), pin);
    assert_false(identity_find_next_pin(identity, &pin));
    assert_int_not_equal(access("peer-key.next", F_OK), 0);
}

TEST(an_operators_new_key_waits_only_if_peers_know_the_old)
{
    issue_certificate("n1");
    struct pin first = restart();
    issue_certificate("n1");
    assert_pin(restart(), first);
    struct pin second = get_next_pin();
    assert_switches_to(second);

    issue_certificate("n1");
    options.key_is_known = false;
    struct pin third = restart();
    assert_false(pin_equal(&third, &second));
}

TEST(one_bad_file_keeps_a_reload_from_changing_anything)
{
    write_file(options.secret_file = "secret", OLD_SECRET);
    issue_certificate("n1");
    struct pin pin = restart();
    struct secret before = identity_get_secret(identity);
    write_file("secret", NEW_SECRET);
    issue_certificate("n2");
    assert_false(identity_reload(identity, &refusal));
    assert_non_null(strstr(refusal.message, "is for the node n2"));
    assert_memory_equal(identity_get_secret(identity).keys, before.keys, sizeof before.keys);
    assert_false(identity_find_next_pin(identity, &pin));
    assert_int_equal(rpc_tls_get_generation(identity_get_tls(identity)), 0);
}

TEST(the_files_of_a_pki_must_fit_together)
{
    issue_certificate("n1");
    assert_int_equal(rename("issued", "authority"), 0);
    issue_certificate("n1");
    options.ca_file = "authority";
    assert_start_refused(EXIT_CODE_CONFIGURATION, "do not vouch");
    write_file("authority", "");
    assert_start_refused(EXIT_CODE_CONFIGURATION, "is empty");
    options.key_file = NULL;
    assert_start_refused(EXIT_CODE_CONFIGURATION, "come together");
    assert_int_not_equal(access("peer-key.pem", F_OK), 0);
}

static const char *read_uris(const char **uris, size_t count, struct peer_facts *facts)
{
    return certificate_read(&(struct rpc_certificate){.uris = uris, .uri_count = count}, facts);
}

TEST(a_certificate_names_exactly_one_slot)
{
    const char *uris[] = {"flotilla://node/a/b", "spiffe://other", "flotilla://node/n1",
                          "flotilla://node/n2", "flotilla://node/"};
    struct peer_facts facts;
    assert_null(read_uris(uris + 1, 2, &facts));
    assert_string_equal(facts.slot, "n1");
    assert_non_null(read_uris(uris, 1, &facts));
    assert_non_null(read_uris(uris + 1, 1, &facts));
    assert_non_null(read_uris(uris + 2, 2, &facts));
    assert_non_null(read_uris(uris + 4, 1, &facts));
}

static struct secret load_secret(const char *text)
{
    write_file("secret", text);
    struct secret secret;
    bool loaded = secret_load("secret", &secret, &refusal);
    assert_int_equal(loaded, secret.present);
    return secret;
}

static const uint8_t binding[RPC_TLS_HASH_BYTES] = {1};
static const struct proof_scope scope = {PROOF_BY_CALLER, "/a", binding};

static bool convinces(struct secret prover, struct secret judge, struct proof_scope judged_scope)
{
    struct secret_proof proof;
    return secret_verify_proof(&judge, judged_scope, secret_make_proof(&prover, scope, &proof));
}

TEST(a_secret_is_the_same_however_it_is_saved)
{
    struct secret plain = load_secret(OLD_SECRET);
    assert_true(convinces(plain, load_secret("\xef\xbb\xbf " OLD_SECRET " \r\n\r\n"), scope));
    assert_false(load_secret("0123456789abcde\n").present);
    assert_false(load_secret(OLD_SECRET "\n\nshort").present);
    assert_false(load_secret(OLD_SECRET "\n\n" NEW_SECRET "\n\n" OLD_SECRET).present);
}

TEST(a_node_with_two_secrets_deals_with_holders_of_either)
{
    struct secret old = load_secret(OLD_SECRET);
    struct secret new = load_secret(NEW_SECRET);
    struct secret both = load_secret(OLD_SECRET "\r\n\r\n" NEW_SECRET "\r\n");
    assert_true(convinces(old, both, scope) && convinces(both, old, scope));
    assert_true(convinces(new, both, scope) && convinces(both, new, scope));
    assert_false(convinces(old, new, scope));
}

TEST(a_proof_holds_for_one_direction_method_and_connection)
{
    static const uint8_t other_binding[RPC_TLS_HASH_BYTES] = {2};
    struct secret secret = load_secret(OLD_SECRET);
    assert_false(convinces(secret, secret, (struct proof_scope){PROOF_BY_ANSWERER, "/a", binding}));
    assert_false(convinces(secret, secret, (struct proof_scope){PROOF_BY_CALLER, "/b", binding}));
    assert_false(
        convinces(secret, secret, (struct proof_scope){PROOF_BY_CALLER, "/a", other_binding}));
    assert_false(convinces((struct secret){.present = true}, (struct secret){0}, scope));
    assert_false(convinces((struct secret){0}, (struct secret){0}, scope));
}

#define IN_DIRECTORY(test) cmocka_unit_test_setup_teardown(test, enter_directory, remove_directory)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_DIRECTORY(a_node_makes_one_key_and_keeps_it_to_itself),
        IN_DIRECTORY(a_known_key_that_is_lost_or_damaged_is_not_replaced),
        IN_DIRECTORY(a_new_key_waits_through_restarts_until_it_is_taken_into_use),
        IN_DIRECTORY(a_crash_before_the_waiting_key_is_removed_starts_no_other_rotation),
        IN_DIRECTORY(an_operators_new_key_waits_only_if_peers_know_the_old),
        IN_DIRECTORY(one_bad_file_keeps_a_reload_from_changing_anything),
        IN_DIRECTORY(the_files_of_a_pki_must_fit_together),
        cmocka_unit_test(a_certificate_names_exactly_one_slot),
        IN_DIRECTORY(a_secret_is_the_same_however_it_is_saved),
        IN_DIRECTORY(a_node_with_two_secrets_deals_with_holders_of_either),
        IN_DIRECTORY(a_proof_holds_for_one_direction_method_and_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
