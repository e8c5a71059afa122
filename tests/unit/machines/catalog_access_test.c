/* The catalog's users and roles: what an edit may do, and that a refused one does nothing. */
#include <stdio.h>

#include "groups/machines/catalog/catalog_access.h"
#include "tests/unit/machines/catalog_fixture.h"

#define NAMES(field, ...) \
    .field = (char *[]){__VA_ARGS__}, .n_##field = COUNT_OF(((char *[]){__VA_ARGS__}))
#define ONE(field, type, item) .field = (__typeof__(type) *[]){item}, .n_##field = 1
#define ADDING(credential) ONE(added_credentials, StoredCredential, credential)
#define REMOVING(credential) ONE(removed_credentials, StoredCredential, credential)

static enum reason apply_access(struct catalog *catalog, Flotilla__Disk__V1__AccessCommand access)
{
    access.base.descriptor = &flotilla__disk__v1__access_command__descriptor;
    uint64_t before = machine_fixture_digest_state(catalog->fixture).hash;
    enum reason reason = apply(catalog, COMMAND(ACCESS, .access = &access));
    if (reason != REASON_OK) {
        assert_int_equal(machine_fixture_digest_state(catalog->fixture).hash, before);
        assert_int_equal(catalog->changes.count, 0);
    }
    return reason;
}

#define ACCESS(catalog, action, ...)                                                              \
    apply_access(catalog, (Flotilla__Disk__V1__AccessCommand){                                    \
                              .action_case = FLOTILLA__DISK__V1__ACCESS_COMMAND__ACTION_##action, \
                              __VA_ARGS__})
#define USER(catalog, kind, ...)                                                                \
    ACCESS(catalog, USER,                                                                       \
           .user =                                                                              \
               &(UserEdit){PROTOBUF_C_MESSAGE_INIT(&flotilla__disk__v1__user_edit__descriptor), \
                           .edit = ACCESS_EDIT(kind), .name = __VA_ARGS__})
#define ROLE(catalog, kind, ...)                                                                \
    ACCESS(catalog, ROLE,                                                                       \
           .role =                                                                              \
               &(RoleEdit){PROTOBUF_C_MESSAGE_INIT(&flotilla__disk__v1__role_edit__descriptor), \
                           .edit = ACCESS_EDIT(kind), .name = __VA_ARGS__})

/* `key` gives a token's hash. */
static StoredCredential *token(struct catalog *catalog, char *name, uint64_t key)
{
    StoredCredential *credential = NEW(catalog, credential);
    credential->kind = CREDENTIAL_KIND(TOKEN);
    credential->name = name;
    credential->hash = make_pin(catalog, key);
    return credential;
}

static StoredGrant *on_keys(struct catalog *catalog, uint32_t rights, const char *prefix)
{
    StoredGrant *grant = NEW(catalog, grant);
    grant->rights = rights;
    grant->scope = ACCESS_SCOPE(KEYSPACE);
    grant->name = "k";
    grant->key_prefix = slice_to_field(arena_copy(&catalog->arena, slice_from_text(prefix)));
    return grant;
}

static const Flotilla__Disk__V1__AccessChange *get_change(const struct catalog *catalog)
{
    return catalog->changes.items[0]->access;
}

static void some_administrator_can_always_log_in(void **state)
{
    (void)state;
    struct catalog *c = found(1);
    assert_int_equal(USER(c, CREATE, "ada", NAMES(added_roles, "admin")), REASON_OK);
    assert_int_equal(USER(c, CREATE, "bob", ADDING(token(c, "t", 2))), REASON_OK);
    assert_int_equal(ACCESS(c, ENABLE_AUTHENTICATION), REASON_PRECONDITION_FAILED);
    assert_int_equal(USER(c, UPDATE, "ada", ADDING(token(c, "t", 1))), REASON_OK);
    assert_int_equal(ACCESS(c, ENABLE_AUTHENTICATION), REASON_OK);
    reopen(c);
    assert_true(c->header->authenticates);

    assert_int_equal(USER(c, DELETE, "ada"), REASON_PRECONDITION_FAILED);
    assert_int_equal(USER(c, REPLACE, "ada", ADDING(token(c, "t", 1))), REASON_PRECONDITION_FAILED);
    assert_int_equal(USER(c, UPDATE, "ada", NAMES(removed_roles, "admin")),
                     REASON_PRECONDITION_FAILED);
    assert_int_equal(USER(c, UPDATE, "ada", REMOVING(token(c, "t", 0))),
                     REASON_PRECONDITION_FAILED);
    assert_int_equal(USER(c, UPDATE, "bob", NAMES(added_roles, "admin")), REASON_OK);
    assert_int_equal(USER(c, DELETE, "ada"), REASON_OK);
    destroy(c);
}

static void a_credential_is_one_users_and_its_id_never_returns(void **state)
{
    (void)state;
    struct catalog *c = found(1);
    assert_int_equal(USER(c, CREATE, "ada", ADDING(token(c, "t", 1))), REASON_OK);
    uint64_t id = get_change(c)->user->credentials[0]->id;
    assert_int_equal(USER(c, CREATE, "ada"), REASON_ALREADY_EXISTS);
    assert_int_equal(USER(c, CREATE, "bob", ADDING(token(c, "u", 1))), REASON_ALREADY_EXISTS);
    assert_int_equal(USER(c, UPDATE, "ada", ADDING(token(c, "u", 1))), REASON_ALREADY_EXISTS);
    assert_int_equal(USER(c, UPDATE, "ada", ADDING(token(c, "t", 2))), REASON_ALREADY_EXISTS);
    assert_int_equal(USER(c, UPDATE, "ada", REMOVING(token(c, "u", 0))), REASON_NOT_FOUND);
    assert_int_equal(USER(c, UPDATE, "ada", .expected_credential_id = id + 1),
                     REASON_UNAUTHENTICATED);

    assert_int_equal(USER(c, REPLACE, "ada", ADDING(token(c, "t", 1))), REASON_OK);
    assert_int_equal(get_change(c)->user->credentials[0]->id, id);
    assert_int_equal(USER(c, REPLACE, "ada", ADDING(token(c, "t", 2))), REASON_OK);
    assert_true(get_change(c)->user->credentials[0]->id > id);
    assert_int_equal(USER(c, CREATE, "bob", ADDING(token(c, "t", 1))), REASON_OK);
    assert_true(get_change(c)->user->credentials[0]->id > id);
    destroy(c);
}

static void a_role_merges_rights_and_gives_up_only_what_it_has(void **state)
{
    (void)state;
    struct catalog *c = found(1);
#define GRANTING(rights, prefix) ONE(added_grants, StoredGrant, on_keys(c, rights, prefix))
#define REVOKING(rights, prefix) ONE(removed_grants, StoredGrant, on_keys(c, rights, prefix))
    assert_int_equal(USER(c, CREATE, "ada", NAMES(added_roles, "r")), REASON_NOT_FOUND);
    assert_int_equal(ROLE(c, CREATE, "admin"), REASON_INVALID_ARGUMENT);
    assert_int_equal(ROLE(c, CREATE, "r", GRANTING(RIGHT_CREATE, "a/")), REASON_INVALID_ARGUMENT);
    assert_int_equal(ROLE(c, CREATE, "r", GRANTING(1, "")), REASON_INVALID_ARGUMENT);
    assert_int_equal(ROLE(c, CREATE, "r", GRANTING(RIGHT_READ, "a/")), REASON_OK);
    assert_int_equal(ROLE(c, UPDATE, "r", GRANTING(RIGHT_WRITE, "a/")), REASON_OK);
    assert_int_equal(get_change(c)->role->n_grants, 1);
    assert_int_equal(get_change(c)->role->grants[0]->rights, RIGHT_READ | RIGHT_WRITE);

    assert_int_equal(ROLE(c, UPDATE, "r", REVOKING(RIGHT_READ, "a")), REASON_NOT_FOUND);
    assert_int_equal(ROLE(c, UPDATE, "r", REVOKING(RIGHT_READ | RIGHT_ADMIN, "a/")),
                     REASON_NOT_FOUND);
    assert_int_equal(ROLE(c, UPDATE, "r", REVOKING(RIGHT_READ | RIGHT_WRITE, "a/")), REASON_OK);
    assert_int_equal(get_change(c)->role->n_grants, 0);

    assert_int_equal(USER(c, CREATE, "ada", NAMES(added_roles, "r", "r")), REASON_OK);
    assert_int_equal(ROLE(c, DELETE, "r"), REASON_PRECONDITION_FAILED);
    assert_int_equal(USER(c, UPDATE, "ada", NAMES(removed_roles, "r")), REASON_OK);
    assert_int_equal(ROLE(c, DELETE, "r"), REASON_OK);
    destroy(c);
}

static void a_user_and_a_role_are_bounded(void **state)
{
    (void)state;
    struct catalog *c = found(1);
    assert_int_equal(USER(c, CREATE, "ada"), REASON_OK);
    assert_int_equal(ROLE(c, CREATE, "r"), REASON_OK);
    for (unsigned i = 0; i <= CATALOG_MAX_GRANTS; i++) {
        char name[16];
        snprintf(name, sizeof name, "n%u", i);
        assert_int_equal(ROLE(c, UPDATE, "r", GRANTING(RIGHT_READ, name)),
                         i < CATALOG_MAX_GRANTS ? REASON_OK : REASON_TOO_LARGE);
        if (i <= CATALOG_MAX_CREDENTIALS) {
            assert_int_equal(USER(c, UPDATE, "ada", ADDING(token(c, name, i))),
                             i < CATALOG_MAX_CREDENTIALS ? REASON_OK : REASON_TOO_LARGE);
        }
    }
    destroy(c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(some_administrator_can_always_log_in),
        cmocka_unit_test(a_credential_is_one_users_and_its_id_never_returns),
        cmocka_unit_test(a_role_merges_rights_and_gives_up_only_what_it_has),
        cmocka_unit_test(a_user_and_a_role_are_bounded),
    };
    return cmocka_run_group_tests_name("catalog_access", tests, NULL, NULL);
}
