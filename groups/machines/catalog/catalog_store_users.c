/* The stored users and roles, and the index of their credentials. */
#include "base/assert.h"
#include "groups/machines/catalog/catalog_rows.h"

StoredUser *catalog_store_find_user(struct catalog_store *store, const char *name)
{
    return catalog_row_get(store, catalog_row_make_key(store, TABLE_USERS, slice_from_text(name)),
                           &flotilla__disk__v1__catalog_user__descriptor);
}

StoredRole *catalog_store_find_role(struct catalog_store *store, const char *name)
{
    return catalog_row_get(store, catalog_row_make_key(store, TABLE_ROLES, slice_from_text(name)),
                           &flotilla__disk__v1__catalog_role__descriptor);
}

static struct slice make_credential_key(struct catalog_store *store,
                                        const StoredCredential *credential)
{
    struct slice key = catalog_get_credential_key(credential);
    uint8_t *rest = arena_bytes(store->arena, 1 + key.size);
    rest[0] = (uint8_t)credential->kind;
    slice_copy_to(key, rest + 1);
    return catalog_row_make_key(store, TABLE_CREDENTIALS, slice_make(rest, 1 + key.size));
}

const char *catalog_store_find_credential_owner(struct catalog_store *store,
                                                const StoredCredential *credential)
{
    struct slice value;
    if (!state_get(store->context->state, make_credential_key(store, credential), &value)) {
        return NULL;
    }
    char *name = arena_zeroed(store->arena, value.size + 1, 1);
    slice_copy_to(value, name);
    return name;
}

const char *catalog_store_search_users(struct catalog_store *store,
                                       bool (*matches)(const StoredUser *user, const char *text),
                                       const char *text)
{
    struct state_cursor *cursor = catalog_rows_open(store, TABLE_USERS);
    struct arena arena = {0};
    const char *name = NULL;
    struct slice key;
    struct slice value;
    while (name == NULL && state_cursor_next(cursor, &key, &value)) {
        const StoredUser *user =
            catalog_store_unpack(&flotilla__disk__v1__catalog_user__descriptor, value, &arena);
        name = matches(user, text) ? arena_string(store->arena, user->name) : NULL;
        arena_reset(&arena);
    }
    arena_free(&arena);
    state_cursor_close(cursor);
    return name;
}

void catalog_store_replace_user(struct catalog_store *store, const StoredUser *old,
                                StoredUser *user)
{
    struct state_view *state = store->context->state;
    for (size_t i = 0; old != NULL && i < old->n_credentials; i++) {
        state_delete(state, make_credential_key(store, old->credentials[i]));
    }
    if (user == NULL) {
        ASSERT(old != NULL);
        store->header.user_count--;
        state_delete(state, catalog_row_make_key(store, TABLE_USERS, slice_from_text(old->name)));
        catalog_row_announce_access(store,
                                    ACCESS_CHANGE(REMOVED_USER_ID, removed_user_id, old->id));
        return;
    }
    for (size_t i = 0; i < user->n_credentials; i++) {
        if (user->credentials[i]->kind != CREDENTIAL_KIND(PASSWORD)) {
            state_put(state, make_credential_key(store, user->credentials[i]),
                      slice_from_text(user->name));
        }
    }
    store->header.user_count += old == NULL;
    catalog_row_put(store, catalog_row_make_key(store, TABLE_USERS, slice_from_text(user->name)),
                    &user->base);
    catalog_row_announce(store, TABLE_USERS, user);
}

void catalog_store_replace_role(struct catalog_store *store, const StoredRole *old,
                                StoredRole *role)
{
    if (role == NULL) {
        ASSERT(old != NULL);
        store->header.role_count--;
        state_delete(store->context->state,
                     catalog_row_make_key(store, TABLE_ROLES, slice_from_text(old->name)));
        catalog_row_announce_access(store,
                                    ACCESS_CHANGE(REMOVED_ROLE_ID, removed_role_id, old->id));
        return;
    }
    store->header.role_count += old == NULL;
    catalog_row_put(store, catalog_row_make_key(store, TABLE_ROLES, slice_from_text(role->name)),
                    &role->base);
    catalog_row_announce(store, TABLE_ROLES, role);
}
