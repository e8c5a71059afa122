/* Shows that each selector has one keyspace, and when it is free again. */
#include "groups/machines/catalog/catalog_selectors.h"
#include "tests/unit/machines/catalog_fixture.h"

static struct catalog *catalog;

static int set_up(void **state)
{
    (void)state;
    catalog = found(3);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    destroy(catalog);
    return 0;
}

/* `issuer` stands for the key of a certificate's issuer, and is also the port. */
static StoredSelectors *make(enum selector_kind kind, const char *name, uint32_t issuer)
{
    StoredSelectors *all = NEW(catalog, etcd_selectors);
    all->server_names = all->users = ARENA_NEW(&catalog->arena, char *);
    all->users[0] = arena_string(&catalog->arena, name);
    all->certificates = ARENA_NEW(&catalog->arena, StoredCertificate *);
    all->certificates[0] = NEW(catalog, etcd_certificate);
    all->certificates[0]->name = all->users[0];
    all->certificates[0]->issuer = "a certificate";
    all->certificates[0]->issuer_hash = make_pin(catalog, issuer);
    all->n_server_names = kind == SELECTOR_SERVER_NAME;
    all->n_certificates = kind == SELECTOR_CERTIFICATE;
    all->n_users = kind == SELECTOR_USER;
    all->port = kind == SELECTOR_PORT ? issuer : 0;
    return all;
}

static enum reason create(char *name, StoredSelectors *selectors)
{
    Flotilla__Disk__V1__CatalogCommand__CreateKeyspace *creation =
        NEW(catalog, catalog_command__create_keyspace);
    creation->name = name;
    creation->spec = make_keyspace_spec(catalog, 0);
    creation->spec->etcd = creation->spec->layout->no_split = true;
    creation->selectors = selectors;
    return apply_checked(catalog, COMMAND(CREATE_KEYSPACE, .create_keyspace = creation));
}

static uint64_t create_tenant(char *name, StoredSelectors *selectors)
{
    assert_int_equal(create(name, selectors), REASON_OK);
    return catalog->result->id;
}

/* A success may be announced again, so only a refusal is checked for leaving no trace. */
static enum reason change(uint64_t id, StoredSelectors *removed, StoredSelectors *added)
{
    Flotilla__Disk__V1__CatalogCommand__ChangeSelectors *edit =
        NEW(catalog, catalog_command__change_selectors);
    edit->keyspace_id = id;
    edit->removed = removed;
    edit->added = added;
    uint64_t hash = machine_fixture_digest_state(catalog->fixture).hash;
    enum reason reason = apply(catalog, COMMAND(CHANGE_SELECTORS, .change_selectors = edit));
    assert_true(reason == REASON_OK || machine_fixture_digest_state(catalog->fixture).hash == hash);
    return reason;
}

static void a_selector_has_one_keyspace_until_that_lets_go_or_is_deleted(void **state)
{
    (void)state;
    for (enum selector_kind kind = SELECTOR_SERVER_NAME; kind <= SELECTOR_PORT; kind++) {
        StoredSelectors *selector = make(kind, "name", 7);
        uint64_t first = create_tenant("first", selector);
        assert_int_equal(create("second", selector), REASON_ALREADY_EXISTS);
        assert_message_has(catalog, "keyspace 'first' has");
        uint64_t second = create_tenant("second", NULL);
        reopen(catalog);
        assert_int_equal(change(second, NULL, selector), REASON_ALREADY_EXISTS);
        assert_int_equal(change(second, selector, NULL), REASON_NOT_FOUND);
        assert_int_equal(change(first, NULL, selector), REASON_OK);

        assert_int_equal(change(first, selector, NULL), REASON_OK);
        assert_int_equal(change(second, NULL, selector), REASON_OK);
        assert_int_equal(change(first, NULL, selector), REASON_ALREADY_EXISTS);

        assert_int_equal(remove_keyspace(catalog, second), REASON_OK);
        assert_int_equal(change(first, NULL, selector), REASON_OK);
        assert_int_equal(remove_keyspace(catalog, first), REASON_OK);
    }
}

static void selectors_differ_by_kind_and_issuer_but_host_names_not_by_case(void **state)
{
    (void)state;
    create_tenant("a", make(SELECTOR_SERVER_NAME, "Name", 0));
    assert_int_equal(create("b", make(SELECTOR_SERVER_NAME, "nAME", 0)), REASON_ALREADY_EXISTS);
    create_tenant("b", make(SELECTOR_USER, "name", 0));
    create_tenant("c", make(SELECTOR_CERTIFICATE, "name", 1));
    create_tenant("d", make(SELECTOR_CERTIFICATE, "name", 2));
    create_tenant("e", make(SELECTOR_CERTIFICATE, "Name", 2));
}

static void a_new_port_frees_the_old_and_a_repeated_creation_brings_none_back(void **state)
{
    (void)state;
    uint64_t id = create_tenant("a", make(SELECTOR_PORT, "", 2379));
    assert_int_equal(create_tenant("a", make(SELECTOR_PORT, "", 2379)), id);
    assert_int_equal(change(id, NULL, make(SELECTOR_PORT, "", 2380)), REASON_OK);

    assert_int_equal(create("a", make(SELECTOR_PORT, "", 2379)), REASON_ALREADY_EXISTS);
    create_tenant("b", make(SELECTOR_PORT, "", 2379));
}

static void selectors_are_bounded_and_only_for_etcd_keyspaces(void **state)
{
    (void)state;
    uint64_t id = create_tenant("a", NULL);
    for (uint32_t i = 0; i <= SELECTORS_PER_KIND; i++) {
        assert_int_equal(change(id, NULL, make(SELECTOR_CERTIFICATE, "name", i + 1)),
                         i < SELECTORS_PER_KIND ? REASON_OK : REASON_INVALID_ARGUMENT);
    }
    char name[SELECTOR_MAX_NAME_BYTES + 2] = "";
    memset(name, 'n', sizeof name - 1);
    for (enum selector_kind kind = SELECTOR_SERVER_NAME; kind <= SELECTOR_USER; kind++) {
        assert_int_equal(create("b", make(kind, name, 1)), REASON_INVALID_ARGUMENT);
        assert_int_equal(create("b", make(kind, "", 1)), REASON_INVALID_ARGUMENT);
    }
    assert_int_equal(change(CATALOG_DEFAULT_KEYSPACE_ID, NULL, make(SELECTOR_PORT, "", 2379)),
                     REASON_INVALID_ARGUMENT);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_selector_has_one_keyspace_until_that_lets_go_or_is_deleted),
        TEST(selectors_differ_by_kind_and_issuer_but_host_names_not_by_case),
        TEST(a_new_port_frees_the_old_and_a_repeated_creation_brings_none_back),
        TEST(selectors_are_bounded_and_only_for_etcd_keyspaces),
    };
    return cmocka_run_group_tests_name("catalog selectors", tests, NULL, NULL);
}
