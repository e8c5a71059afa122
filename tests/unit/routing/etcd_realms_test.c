/* An etcd tenant's users and roles, from the catalog's commands to a loop's copy and its tokens. */
#include <stdio.h>

#include "base/password.h"
#include "groups/routing/etcd/identity.h"
#include "groups/routing/router_parts.h"
#include "tests/unit/machines/catalog_fixture.h"

static struct catalog *catalog;
static uint64_t wall_ms;
static uint64_t tenant; /* The one that edits and questions are for. */

static uint64_t read_wall_ms(struct platform *platform)
{
    (void)platform;
    return wall_ms;
}

static struct router router = {.platform = &(struct platform){.wall_ms = read_wall_ms}};

static void follow(void)
{
    VECTOR_FOREACH (change, &catalog->changes) {
        realms_apply(&router.realms, *change);
    }
}

static enum reason run(Command command)
{
    enum reason reason = apply(catalog, command);
    follow();
    return reason;
}

static KeyspaceSpec *make_tenant_spec(void)
{
    KeyspaceSpec *spec = make_keyspace_spec(catalog, 0);
    spec->etcd = spec->layout->no_split = true;
    return spec;
}

static uint64_t create_tenant(char *name, Flotilla__Disk__V1__CatalogSource *original)
{
    Flotilla__Disk__V1__CatalogCommand__CreateKeyspace *create =
        NEW(catalog, catalog_command__create_keyspace);
    create->name = name;
    create->spec = make_tenant_spec();
    create->original = original;
    assert_int_equal(run(COMMAND(CREATE_KEYSPACE, .create_keyspace = create)), REASON_OK);
    return catalog->result->id;
}

static int set_up(void **state)
{
    (void)state;
    catalog = found(1);
    tenant = create_tenant("blue", NULL);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    realms_free(&router.realms);
    destroy(catalog);
    return 0;
}

static struct realm *get_realm(void)
{
    return realms_get(&router.realms, tenant);
}

/* "OK", a reason, or one of etcd's refusals. Only the first may change anything. */
static const char *edit(EtcdAuthCommand command)
{
    command.base.descriptor = &flotilla__disk__v1__etcd_auth_command__descriptor;
    command.keyspace_id = tenant;
    command.token_key = make_pin(catalog, catalog->next_seed);
    command.actor = command.actor != NULL ? command.actor : ETCD_ROOT;
    enum reason reason = run(COMMAND(ETCD_AUTH, .etcd_auth = &command));
    if (reason == REASON_OK && catalog->result->etcd_refusal == ETCD_REFUSAL(UNSPECIFIED)) {
        return "OK";
    }
    assert_int_equal(catalog->changes.count, 0);
    if (reason != REASON_OK) {
        return reason_get_name(reason);
    }
    const ProtobufCEnumValue *refusal = protobuf_c_enum_descriptor_get_value(
        &flotilla__disk__v1__etcd_refusal__descriptor, (int)catalog->result->etcd_refusal);
    return refusal->name + strlen("ETCD_REFUSAL_");
}

#define EDIT(kind, ...) edit((EtcdAuthCommand){.edit = ETCD_EDIT(kind), __VA_ARGS__})
#define assert_edit(outcome, ...) assert_string_equal(EDIT(__VA_ARGS__), outcome)

static StoredCredential *make_password(uint64_t salt)
{
    StoredCredential *password = NEW(catalog, credential);
    password->kind = CREDENTIAL_KIND(PASSWORD);
    password->hash = password->salt = make_pin(catalog, salt);
    password->salt.len = PASSWORD_SALT_BYTES;
    password->cost = PASSWORD_MIN_COST;
    return password;
}

/* An end of "*" is etcd's one zero byte. */
static EtcdPermission *on(uint32_t rights, const char *key, const char *end)
{
    EtcdPermission *permission = NEW(catalog, etcd_permission);
    permission->rights = rights;
    permission->key = slice_to_field(slice_from_text(key));
    permission->range_end =
        slice_to_field(strcmp(end, "*") == 0 ? slice_make("", 1) : slice_from_text(end));
    return permission;
}

static void protect(void)
{
    assert_edit("OK", ADD_USER, .user = "root", .password = make_password(1));
    assert_edit("OK", GRANT_ROLE, .user = "root", .role = "root");
    assert_edit("OK", ENABLE);
}

static void give(char *user, char *role, EtcdPermission *permission)
{
    assert_edit("OK", ADD_ROLE, .role = role);
    assert_edit("OK", GRANT_PERMISSION, .role = role, .permission = permission);
    assert_edit("OK", GRANT_ROLE, .user = user, .role = role);
}

static bool may(const char *user, enum right right, const char *start, const char *end)
{
    return span_set_covers(realm_get_spans(get_realm(), realm_find_user(get_realm(), user), right),
                           (struct key_span){slice_from_text(start), slice_from_text(end)});
}

/* As a backup would have them. */
static EtcdAccounts *export(void)
{
    struct arena *arena = &catalog->arena;
    EtcdAccounts *accounts = realm_list_accounts(get_realm(), arena);
    accounts->token_key = make_pin(catalog, 7);
    return message_unpack(accounts->base.descriptor, message_pack(&accounts->base, arena), arena);
}

static void assert_reopening_announces_the_same(void)
{
    struct slice before = message_pack(&export()->base, &catalog->arena);
    reopen(catalog);
    follow();
    assert_true(slice_equal(before, message_pack(&export()->base, &catalog->arena)));
}

/* ---- Edits ---- */

static void refusals_come_in_the_order_of_etcd(void **state)
{
    (void)state;
    assert_edit("NO_ROOT_USER", ENABLE);
    assert_edit("USER_EMPTY", ADD_USER, .user = "");
    assert_edit("ROLE_EMPTY", ADD_ROLE, .role = "");
    assert_edit("USER_NOT_FOUND", GRANT_ROLE, .user = "root", .role = "none");
    assert_edit("USER_NOT_FOUND", DELETE_USER, .user = "root");
    assert_edit("PERMISSION_NOT_GIVEN", GRANT_PERMISSION, .role = "none");
    assert_edit("INVALID_MANAGEMENT", GRANT_PERMISSION, .permission = on(RIGHT_READ, "b", "b"));
    assert_edit("INVALID_MANAGEMENT", GRANT_PERMISSION, .permission = on(RIGHT_READ, "", "*"));
    assert_edit("ROLE_NOT_FOUND", GRANT_PERMISSION, .permission = on(RIGHT_READ, "b", "*"));
    assert_edit("OK", ADD_USER, .user = "root", .no_password = true);
    assert_edit("USER_EXISTS", ADD_USER, .user = "root");
    assert_edit("NO_ROOT_ROLE", ENABLE);
    assert_edit("ROLE_NOT_FOUND", GRANT_ROLE, .user = "root", .role = "none");
    assert_edit("OK", GRANT_ROLE, .user = "root", .role = "root");
    assert_edit("OK", GRANT_ROLE, .user = "root", .role = "root");
    assert_edit("OK", ENABLE);
    assert_int_equal(get_realm()->record->revision, 3);

    assert_edit("INVALID_MANAGEMENT", DELETE_USER, .user = "root");
    assert_edit("INVALID_MANAGEMENT", DELETE_ROLE, .role = "root");
    assert_edit("INVALID_MANAGEMENT", REVOKE_ROLE, .user = "root", .role = "root");
    assert_edit("ROLE_NOT_GRANTED", REVOKE_ROLE, .user = "root", .role = "none");
    assert_edit("OK", ADD_ROLE, .role = "app");
    assert_edit("ROLE_EXISTS", ADD_ROLE, .role = "app");
    assert_edit("PERMISSION_NOT_GRANTED", REVOKE_PERMISSION, .role = "app",
                .permission = on(0, "a", ""));
    assert_edit("INVALID_ARGUMENT", ADD_ROLE, .role = "\xff");
    assert_reopening_announces_the_same();
}

static void the_catalog_judges_the_actor_for_itself(void **state)
{
    (void)state;
    protect();
    assert_edit("OK", ADD_USER, .user = "ada");
    uint64_t password_id = realm_find_user(get_realm(), "root")->record->password->id;
    assert_edit("USER_EMPTY", DISABLE, .actor = "");
    assert_edit("USER_NOT_FOUND", DISABLE, .actor = "bob");
    assert_edit("PERMISSION_DENIED", DISABLE, .actor = "ada");
    assert_edit("OK", SET_PASSWORD, .user = "root", .password = make_password(2),
                .actor_password_id = password_id);
    assert_edit("INVALID_TOKEN", DISABLE, .actor_password_id = password_id);
    assert_edit("OK", OPEN, .actor = "");
    assert_false(etcd_auth_is_enabled(&router, tenant));
}

static void roles_cover_together_and_each_loss_counts(void **state)
{
    (void)state;
    protect();
    assert_edit("OK", ADD_USER, .user = "ada");
    give("ada", "low", on(RIGHT_READ | RIGHT_WRITE, "a", "c"));
    give("ada", "high", on(RIGHT_READ, "c", "*"));
    give("ada", "one", on(RIGHT_WRITE, "c", ""));
    assert_true(may("ada", RIGHT_READ, "a", "") && may("ada", RIGHT_WRITE, "a", "c"));
    assert_false(may("ada", RIGHT_READ, "A", "b") || may("ada", RIGHT_WRITE, "a", "c!"));
    uint64_t withdrawals = get_realm()->record->withdrawal_count;
    assert_int_equal(withdrawals, 1);

    assert_edit("OK", GRANT_PERMISSION, .role = "low", .permission = on(RIGHT_READ, "a", "c"));
    assert_false(may("ada", RIGHT_WRITE, "a", "b"));
    assert_edit("OK", REVOKE_PERMISSION, .role = "high", .permission = on(0, "c", "*"));
    assert_false(may("ada", RIGHT_READ, "a", "d"));
    assert_true(may("ada", RIGHT_READ, "a", "c"));
    assert_edit("OK", REVOKE_ROLE, .user = "ada", .role = "low");
    assert_false(may("ada", RIGHT_READ, "a", "c"));
    assert_int_equal(get_realm()->record->withdrawal_count, withdrawals + 3);
    assert_reopening_announces_the_same();
}

static void a_deleted_role_leaves_its_holders_and_only_them(void **state)
{
    (void)state;
    char *users[] = {"a", "ab", "b", "c"};
    assert_edit("OK", ADD_ROLE, .role = "r");
    assert_edit("OK", ADD_ROLE, .role = "ra");
    for (size_t i = 0; i < COUNT_OF(users); i++) {
        assert_edit("OK", ADD_USER, .user = users[i]);
        assert_edit("OK", GRANT_ROLE, .user = users[i], .role = i < 3 ? "r" : "ra");
    }
    assert_edit("OK", DELETE_USER, .user = "b");
    assert_edit("OK", DELETE_ROLE, .role = "r");
    assert_int_equal(catalog->changes.count, 4); /* Two users, the role and the realm. */
    assert_edit("OK", ADD_ROLE, .role = "r");
    const EtcdAccounts *left = export();
    assert_int_equal(left->users[0]->n_roles + left->users[1]->n_roles, 0);
    assert_true(etcd_user_has_role(left->users[2], "ra"));
}

static void a_full_tenant_refuses_growth_until_something_is_deleted(void **state)
{
    (void)state;
    static char key[ETCD_MAX_RECORD_WEIGHT - KIB];
    memset(key, 'k', sizeof key - 1);
    char role[8];
    const char *outcome = "OK";
    size_t count = 0;
    for (; strcmp(outcome, "OK") == 0; count++) {
        (void)snprintf(role, sizeof role, "r%zu", count);
        assert_edit("OK", ADD_ROLE, .role = role);
        outcome = EDIT(GRANT_PERMISSION, .role = role, .permission = on(RIGHT_READ, key, ""));
    }
    assert_string_equal(outcome, "TOO_LARGE");
    assert_int_equal(count, ETCD_MAX_REALM_WEIGHT / ETCD_MAX_RECORD_WEIGHT + 1);
    assert_edit("OK", DELETE_ROLE, .role = "r0");
    assert_edit("TOO_LARGE", GRANT_PERMISSION, .role = "r1",
                .permission = on(RIGHT_READ, key, "l"));
    assert_edit("OK", GRANT_PERMISSION, .role = role, .permission = on(RIGHT_READ, key, ""));
    assert_reopening_announces_the_same();
}

static void they_go_with_their_keyspace(void **state)
{
    (void)state;
    uint64_t blue = tenant;
    protect();
    tenant = create_tenant("green", NULL);
    protect();
    give("root", "app", on(RIGHT_READ, "a", ""));
    assert_int_equal(run(COMMAND(REMOVE_KEYSPACE_ID, .remove_keyspace_id = tenant)), REASON_OK);
    assert_null(get_realm());
    assert_edit("NOT_FOUND", ADD_ROLE, .role = "late");
    reopen(catalog);
    follow();
    assert_null(get_realm());
    assert_true(etcd_auth_is_enabled(&router, blue));
}

/* ---- Tokens ---- */

static struct slice log_in(const char *name)
{
    return slice_from_text(etcd_token_issue(
        &router, get_realm(), realm_find_user(get_realm(), name)->record, &catalog->arena));
}

static bool is_valid(struct slice token)
{
    struct etcd_user user;
    return etcd_identify(&router, tenant, token, "root", &user) &&
           etcd_user_is_proven(&router, tenant, user);
}

static void a_token_ends_with_its_time_password_user_or_switch(void **state)
{
    (void)state;
    protect();
    assert_edit("OK", ADD_USER, .user = "ada", .password = make_password(2));
    struct slice token = log_in("ada");
    give("ada", "app", on(RIGHT_READ, "a", ""));
    wall_ms += (uint64_t)ETCD_TOKEN_LIFETIME_S * 1000 - 1;
    assert_true(is_valid(token));
    wall_ms++;
    assert_false(is_valid(token));

    token = log_in("ada");
    struct etcd_user on_stream;
    assert_true(etcd_identify(&router, tenant, token, NULL, &on_stream));
    assert_edit("OK", SET_PASSWORD, .user = "ada", .password = make_password(3));
    assert_false(is_valid(token) || etcd_user_is_proven(&router, tenant, on_stream));

    token = log_in("ada");
    assert_edit("OK", DELETE_USER, .user = "ada");
    assert_edit("OK", ADD_USER, .user = "ada", .password = make_password(3));
    assert_false(is_valid(token));

    token = log_in("ada");
    assert_edit("OK", DISABLE);
    assert_edit("OK", ENABLE);
    assert_false(is_valid(token));
}

static void a_token_is_its_tenants_alone_and_no_byte_of_it_can_change(void **state)
{
    (void)state;
    protect();
    struct slice token = log_in("root");
    assert_int_equal(etcd_token_get_keyspace_id(token), tenant);
    uint8_t *bytes = (uint8_t *)token.data;
    for (size_t i = 0; i < token.size; i++) {
        uint8_t right = bytes[i];
        bytes[i] = right == 'f' ? 'e' : 'f';
        assert_false(is_valid(token));
        bytes[i] = right;
        assert_false(is_valid(slice_make(bytes, MAX(i, 1))));
    }
    assert_true(is_valid(token));
    tenant = create_tenant("green", NULL);
    protect();
    assert_false(is_valid(token));
}

static void a_key_is_taken_only_by_a_tenant_that_has_none(void **state)
{
    (void)state;
    const struct account account = {.credential = make_password(4)};
    assert_null(etcd_token_issue_to_account(&router, tenant, &account, &catalog->arena));
    assert_edit("OK", OFFER_KEY, .actor = "");
    assert_non_null(etcd_token_issue_to_account(&router, tenant, &account, &catalog->arena));
    assert_false(etcd_auth_is_enabled(&router, tenant));

    protect();
    struct slice token = log_in("root");
    catalog->next_seed++;
    assert_edit("OK", OFFER_KEY, .actor = "");
    assert_true(is_valid(token));
}

/* ---- Restores and mirrors ---- */

static Flotilla__Disk__V1__CatalogSource *make_original(void)
{
    Flotilla__Disk__V1__CatalogSource *original = NEW(catalog, catalog_source);
    original->identity = original->original_lineage = make_pin(catalog, 5);
    original->identity.len = original->original_lineage.len = CATALOG_IDENTITY_BYTES;
    return original;
}

static void promote(void)
{
    Flotilla__Disk__V1__CatalogCommand__ChangeSource *change =
        NEW(catalog, catalog_command__change_source);
    change->keyspace_id = tenant;
    change->promotes = true;
    assert_int_equal(run(COMMAND(CHANGE_SOURCE, .change_source = change)), REASON_OK);
}

static void restore_in_place(EtcdAccounts *accounts)
{
    Flotilla__Disk__V1__CatalogCommand__StageRestore *stage =
        NEW(catalog, catalog_command__stage_restore);
    stage->name = "blue";
    stage->keyspace = make_tenant_spec();
    stage->original = make_original();
    stage->staged = NEW(catalog, staged_restore);
    stage->staged->in_place = true;
    stage->staged->restore_id = stage->replicas = 1;
    stage->etcd_accounts = accounts;
    assert_int_equal(run(COMMAND(STAGE_RESTORE, .stage_restore = stage)), REASON_OK);
    tenant = catalog->result->id;
    promote();
    Flotilla__Disk__V1__CatalogCommand__Sources *sources = NEW(catalog, catalog_command__sources);
    sources->keyspace_ids = &tenant;
    sources->n_keyspace_ids = 1;
    assert_int_equal(run(COMMAND(FINISH_RESTORE, .finish_restore = sources)), REASON_OK);
}

static void a_restore_brings_them_back_but_opens_nothing(void **state)
{
    (void)state;
    EtcdAccounts *unprotected = export();
    protect();
    assert_edit("OK", ADD_USER, .user = "ada");
    give("ada", "app", on(RIGHT_READ, "a", "b"));
    EtcdAccounts *protected = export();
    struct slice token = log_in("root");
    assert_edit("OK", DELETE_ROLE, .role = "app");

    restore_in_place(protected);
    assert_true(etcd_auth_is_enabled(&router, tenant) && may("ada", RIGHT_READ, "a", "b"));
    assert_false(is_valid(token));
    restore_in_place(unprotected);
    assert_true(etcd_auth_is_enabled(&router, tenant) && may("ada", RIGHT_READ, "a", "b"));
    assert_true(is_valid(log_in("root")));
    assert_edit("OK", DELETE_ROLE, .role = "app");
    assert_int_equal(realm_find_user(get_realm(), "ada")->record->n_roles, 0);
    assert_int_equal(HASH_COUNT(router.realms.by_keyspace), 1);
    assert_reopening_announces_the_same();
}

static void a_mirror_is_closed_until_it_is_told_and_takes_no_older_copy(void **state)
{
    (void)state;
    EtcdAccounts *older = export();
    protect();
    EtcdAccounts *newer = export();
    tenant = create_tenant("copy", make_original());
    assert_true(get_realm()->record->closed);

    newer->users[0]->n_roles = 0;
    assert_edit("INVALID_ARGUMENT", COPY, .accounts = newer);
    newer->users[0]->n_roles = 1;
    assert_edit("OK", COPY, .accounts = newer);
    assert_edit("OK", COPY, .accounts = older);
    assert_true(get_realm()->record->enabled && !get_realm()->record->closed);
    assert_edit("PRECONDITION_FAILED", ADD_ROLE, .role = "own");
    promote();
    assert_edit("PRECONDITION_FAILED", COPY, .accounts = newer);
    assert_edit("OK", ADD_ROLE, .role = "own");

    tenant = create_tenant("untold", make_original());
    assert_edit("OK", COPY, .accounts = older);
    assert_false(get_realm()->record->closed);
    older->closed = true;
    older->revision++;
    assert_edit("OK", COPY, .accounts = older);
    promote();
    assert_edit("PRECONDITION_FAILED", DISABLE);
    assert_true(get_realm()->record->closed);
    assert_edit("OK", OPEN);
    assert_false(get_realm()->record->closed);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(refusals_come_in_the_order_of_etcd),
        TEST(the_catalog_judges_the_actor_for_itself),
        TEST(roles_cover_together_and_each_loss_counts),
        TEST(a_deleted_role_leaves_its_holders_and_only_them),
        TEST(a_full_tenant_refuses_growth_until_something_is_deleted),
        TEST(they_go_with_their_keyspace),
        TEST(a_token_ends_with_its_time_password_user_or_switch),
        TEST(a_token_is_its_tenants_alone_and_no_byte_of_it_can_change),
        TEST(a_key_is_taken_only_by_a_tenant_that_has_none),
        TEST(a_restore_brings_them_back_but_opens_nothing),
        TEST(a_mirror_is_closed_until_it_is_told_and_takes_no_older_copy),
    };
    return cmocka_run_group_tests_name("etcd_realms", tests, NULL, NULL);
}
