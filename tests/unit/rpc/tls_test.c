/* Shows TLS between our own client and server. */
#include "rpc/tls.h"

#include <netinet/in.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include "rpc/client.h"
#include "tests/unit/rpc/fixture.h"

enum { DAY_S = 24 * 60 * 60 };

struct party {
    EVP_PKEY *key;
    X509 *certificate;
    struct slice text;
};

static struct arena arena;
static struct party authority, alice, bob, expired, stranger;

static struct {
    struct rpc_tls *server_tls;
    struct rpc_tls *client_tls;
    struct rpc_channel *channel;
    const char *objection; /* The client's, to any server. */
    struct rpc_tls_peer server;
    uint8_t server_key_hash[RPC_TLS_HASH_BYTES];
    char refusal[200];
    bool has_ended;
    enum rpc_code code;
    char message[200];
    struct buffer reply;
} now;

static void add_extension(X509 *certificate, int kind, const char *value)
{
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, NULL, kind, value);
    assert_int_equal(X509_add_ext(certificate, extension, -1), 1);
    X509_EXTENSION_free(extension);
}

static struct party make_party(const char *name, const struct party *issuer, long days_left)
{
    struct party party = {.key = EVP_EC_gen("P-256"), .certificate = X509_new()};
    X509 *certificate = party.certificate;
    X509_set_version(certificate, X509_VERSION_3);
    X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                               (const uint8_t *)name, -1, -1, 0);
    issuer = issuer != NULL ? issuer : &party;
    X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate));
    X509_gmtime_adj(X509_getm_notBefore(certificate), -2L * DAY_S);
    X509_gmtime_adj(X509_getm_notAfter(certificate), days_left * DAY_S);
    X509_set_pubkey(certificate, party.key);
    char names[100];
    snprintf(names, sizeof names, "URI:test://%s,IP:127.0.0.%d", name, strcmp(name, "bob") ? 1 : 2);
    add_extension(certificate, NID_subject_alt_name, names);
    add_extension(certificate, NID_basic_constraints, issuer == &party ? "CA:TRUE" : "CA:FALSE");
    assert_true(X509_sign(certificate, issuer->key, EVP_sha256()) > 0);

    BIO *bio = BIO_new(BIO_s_mem());
    PEM_write_bio_X509(bio, certificate);
    PEM_write_bio_PrivateKey(bio, party.key, NULL, NULL, 0, NULL, NULL);
    char *bytes = NULL;
    long size = BIO_get_mem_data(bio, &bytes);
    party.text = arena_copy(&arena, slice_make(bytes, (size_t)size));
    BIO_free(bio);
    return party;
}

static struct rpc_tls *make_tls(const struct party *own, struct rpc_tls_options options)
{
    options.certificates = options.key = own != NULL ? own->text : SLICE_EMPTY;
    struct rpc_tls *tls = rpc_tls_create(&options, &(struct rpc_tls_error){0});
    assert_non_null(tls);
    return tls;
}

static struct rpc_tls *trust_anyone(const struct party *own)
{
    return make_tls(own, (struct rpc_tls_options){.needs_client_certificate = true});
}

static struct rpc_tls *trust_authority(const struct party *own)
{
    return make_tls(
        own, (struct rpc_tls_options){.authorities = authority.text, .checks_host_name = true});
}

static const char *check_server(void *context, const struct rpc_tls_peer *peer)
{
    (void)context;
    now.server = *peer;
    memcpy(now.server_key_hash, peer->certificate->key_hash, RPC_TLS_HASH_BYTES);
    return now.objection;
}

static const char *refuse_strangers(void *context, const struct rpc_tls_peer *peer)
{
    (void)context;
    return peer->certificate != NULL && strcmp(peer->certificate->uris[0], "test://stranger") == 0
               ? "no strangers"
               : NULL;
}

static void on_refused(void *context, const char *remote_host, const char *cause)
{
    (void)context;
    snprintf(now.refusal, sizeof now.refusal, "%s: %s", remote_host, cause);
}

static void open_channel(void)
{
    now.channel = rpc_channel_create(
        &fixture.loop, fixture.address,
        &(struct rpc_channel_options){.tls = now.client_tls, .check_peer = check_server});
}

static void start_with_timeout(struct rpc_tls *server_tls, struct rpc_tls *client_tls,
                               uint64_t handshake_timeout_ms)
{
    memset(&now, 0, sizeof now);
    now.server_tls = server_tls;
    now.client_tls = client_tls;
    fixture_start((struct rpc_server_options){.tls = server_tls,
                                              .handshake_timeout_ms = handshake_timeout_ms,
                                              .check_peer = refuse_strangers,
                                              .on_refused = on_refused});
    open_channel();
}

static void start(struct rpc_tls *server_tls, struct rpc_tls *client_tls)
{
    start_with_timeout(server_tls, client_tls, 0);
}

static void stop(void)
{
    rpc_channel_destroy(now.channel);
    fixture_stop();
    rpc_tls_destroy(now.server_tls);
    if (now.client_tls != NULL) {
        rpc_tls_destroy(now.client_tls);
    }
    buffer_free(&now.reply);
}

static void on_end(void *context, const struct rpc_result *result)
{
    (void)context;
    now.has_ended = true;
    now.code = result->status.code;
    snprintf(now.message, sizeof now.message, "%s", result->status.message);
    buffer_assign(&now.reply, result->bytes);
}

static void start_call(const char *path, struct slice request)
{
    now.has_ended = false;
    rpc_channel_call_bytes(now.channel, &(struct rpc_call_options){.path = path}, request, on_end,
                           NULL);
}

static void expect_echo(struct slice request)
{
    start_call("/t.T/Echo", request);
    RUN_UNTIL(now.has_ended);
    assert_int_equal(now.code, RPC_OK);
    assert_true(slice_equal(buffer_slice(&now.reply), request));
}

static struct rpc_call *hold_call(void)
{
    size_t count = fixture.held_count;
    start_call("/t.T/Hold", SLICE_EMPTY);
    RUN_UNTIL(fixture.held_count > count);
    return fixture.held[count];
}

/* Each end's account must contain its text. */
static void expect_failure(const char *client_text, const char *server_text)
{
    start_call("/t.T/Hold", SLICE_EMPTY);
    RUN_UNTIL(now.has_ended && USAGE.connections == 0);
    assert_int_equal(now.code, RPC_UNAVAILABLE);
    assert_int_equal(fixture.held_count, 0);
    if (strstr(now.message, client_text) == NULL || strstr(now.refusal, server_text) == NULL) {
        fail_msg("the client says '%s', and the server '%s'", now.message, now.refusal);
    }
    stop();
}

static void expect_key_of(const struct party *party, const uint8_t *key_hash)
{
    uint8_t *key = NULL;
    int size = i2d_PUBKEY(party->key, &key);
    uint8_t expected[RPC_TLS_HASH_BYTES];
    SHA256(key, (size_t)size, expected);
    OPENSSL_free(key);
    assert_memory_equal(key_hash, expected, sizeof expected);
}

TEST(messages_of_any_size_arrive_whole)
{
    start(trust_anyone(&alice), trust_anyone(&bob));
    const size_t sizes[] = {0, 1, 16 * KIB - 14, 16 * KIB, 64 * KIB + 1, 4 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        expect_echo(fixture_get_bytes(sizes[i]));
    }
    stop();
}

TEST(each_end_learns_the_others_key_and_a_binding_that_no_other_connection_has)
{
    start(trust_anyone(&alice), trust_anyone(&bob));
    struct rpc_call *call = hold_call();
    const struct rpc_tls_peer *client = rpc_call_get_tls_peer(call);
    expect_key_of(&bob, client->certificate->key_hash);
    expect_key_of(&alice, now.server_key_hash);
    assert_int_equal(client->certificate->uri_count, 1);
    assert_string_equal(client->certificate->uris[0], "test://bob");
    assert_memory_equal(client->binding, now.server.binding, RPC_TLS_HASH_BYTES);

    rpc_call_close_connection(call);
    RUN_UNTIL(now.has_ended);
    assert_int_equal(now.code, RPC_UNAVAILABLE);
    assert_int_equal(fixture.cancel_count, 1);
    expect_echo(SLICE_EMPTY);
    assert_memory_not_equal(client->binding, now.server.binding, RPC_TLS_HASH_BYTES);
    stop();
}

TEST(either_end_can_refuse_the_other_before_a_call_is_sent)
{
    start(trust_anyone(&alice), trust_anyone(&bob));
    now.objection = "not this one";
    expect_failure("not this one", "");
    start(trust_anyone(&alice), trust_anyone(&stranger));
    expect_failure("cannot connect", "127.0.0.1: no strangers");
}

TEST(a_client_needs_a_certificate_only_if_the_server_says_so)
{
    start(trust_anyone(&alice), trust_anyone(NULL));
    expect_failure("certificate required", "did not return a certificate");
    start(trust_authority(&alice), trust_authority(NULL));
    assert_null(rpc_call_get_tls_peer(hold_call())->certificate);
    stop();
}

TEST(authorities_have_the_chain_the_dates_and_the_host_checked)
{
    start(trust_authority(&alice), trust_authority(&bob));
    expect_echo(SLICE_EMPTY);
    stop();
    start(trust_authority(&alice), trust_authority(&expired));
    expect_failure("expired", "certificate has expired");
    start(trust_anyone(&stranger), trust_authority(&alice));
    expect_failure("self-signed certificate", "unknown ca");
    start(trust_authority(&bob), trust_authority(&alice));
    expect_failure("IP address mismatch", "bad certificate");
}

TEST(a_plain_client_is_refused)
{
    start(trust_anyone(&alice), NULL);
    expect_failure("cannot connect", "TLS failed");
}

TEST(a_silent_client_is_dropped)
{
    start_with_timeout(trust_anyone(&alice), NULL, 20);
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(rpc_listener_get_port(fixture.listener)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    RUN_UNTIL(now.refusal[0] != '\0');
    assert_string_equal(now.refusal, "127.0.0.1: the TLS handshake took too long");
    assert_int_equal(USAGE.connections, 0);
    close(fd);
    stop();
}

TEST(clients_that_come_together_take_turns)
{
    enum { COUNT = 160 };
    start(trust_anyone(&alice), NULL);
    int ends[COUNT][2];
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends[i]), 0);
        rpc_server_adopt(fixture.server, ends[i][0]);
    }
    assert_int_equal(USAGE.connections, 1);
    RUN_UNTIL(USAGE.connections > COUNT / 2);
    assert_true(USAGE.connections < COUNT);

    /* The last is still waiting. */
    fixture_drain(0);
    assert_int_equal(read(ends[COUNT - 1][1], &(char){0}, 1), 0);
    for (size_t i = 0; i < COUNT; i++) {
        close(ends[i][1]);
    }
    stop();
}

TEST(new_credentials_serve_new_connections_and_leave_open_ones_alone)
{
    start(trust_anyone(&alice), trust_anyone(&expired));
    expect_echo(SLICE_EMPTY);
    rpc_tls_replace(now.server_tls, trust_anyone(&bob));
    assert_int_equal(rpc_call_get_tls_peer(hold_call())->generation, 0);
    expect_key_of(&alice, now.server_key_hash);

    rpc_channel_destroy(now.channel);
    open_channel();
    assert_int_equal(rpc_call_get_tls_peer(hold_call())->generation, 1);
    expect_key_of(&bob, now.server_key_hash);
    stop();
}

TEST(unusable_texts_are_refused_with_the_cause)
{
    struct slice cut = slice_make(alice.text.data, 300);
    const struct {
        struct rpc_tls_options options;
        const char *cause;
    } cases[] = {
        {{.certificates = cut, .key = alice.text}, "the certificate is not in PEM form"},
        {{.certificates = alice.text, .key = cut}, "the key is not in PEM form"},
        {{.certificates = alice.text, .key = bob.text}, "for another key"},
        {{.authorities = cut}, "the authorities are not in PEM form"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rpc_tls_error error;
        assert_null(rpc_tls_create(&cases[i].options, &error));
        assert_non_null(strstr(error.message, cases[i].cause));
    }
}

int main(void)
{
    authority = make_party("authority", NULL, 1);
    alice = make_party("alice", &authority, 1);
    bob = make_party("bob", &authority, 1);
    expired = make_party("expired", &authority, -1);
    stranger = make_party("stranger", NULL, 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_of_any_size_arrive_whole),
        cmocka_unit_test(each_end_learns_the_others_key_and_a_binding_that_no_other_connection_has),
        cmocka_unit_test(either_end_can_refuse_the_other_before_a_call_is_sent),
        cmocka_unit_test(a_client_needs_a_certificate_only_if_the_server_says_so),
        cmocka_unit_test(authorities_have_the_chain_the_dates_and_the_host_checked),
        cmocka_unit_test(a_plain_client_is_refused),
        cmocka_unit_test(a_silent_client_is_dropped),
        cmocka_unit_test(clients_that_come_together_take_turns),
        cmocka_unit_test(new_credentials_serve_new_connections_and_leave_open_ones_alone),
        cmocka_unit_test(unusable_texts_are_refused_with_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
