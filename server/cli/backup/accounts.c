/* Through the calls by which an administrator would. */
#include "server/cli/backup/accounts.h"

#include "groups/machines/catalog/catalog_access.h"
#include "server/cli/backup/caller.h"

#define ADMIN_METHOD(name, response)                                          \
    (&(const struct method){"/flotilla.v1.Admin/" name,                       \
                            &flotilla__v1__##response##_response__descriptor, \
                            .effect = CALL_WRITES_REPEATABLY})

static bool add_role(struct client *client, const Flotilla__V1__AccessRole *role,
                     struct arena *arena, struct failure *failure)
{
    Flotilla__V1__CreateRoleRequest request = FLOTILLA__V1__CREATE_ROLE_REQUEST__INIT;
    request.role = (Flotilla__V1__AccessRole *)role;
    struct failure refusal = {0};
    if (client_call(client, ADMIN_METHOD("CreateRole", create_role), &request.base, arena,
                    &refusal) != NULL ||
        failure_has_reason(&refusal, "ALREADY_EXISTS")) {
        return true;
    }
    *failure = refusal;
    return failure_append(failure, " (at role '%s')", role->name);
}

static bool has_role(const struct backup_outline *outline, const char *name)
{
    VECTOR_FOREACH (role, &outline->roles) {
        if (strcmp((*role)->name, name) == 0) {
            return true;
        }
    }
    return strcmp(name, CATALOG_ADMIN_NAME) == 0;
}

/* Roles are read after users, so one that is missing was taken away and deleted in between. */
static bool add_user(struct client *client, const struct backup_outline *outline,
                     Flotilla__V1__User user, struct arena *arena, struct failure *failure)
{
    char **roles = ARENA_ARRAY(arena, char *, user.n_roles);
    size_t count = 0;
    for (size_t i = 0; i < user.n_roles; i++) {
        if (has_role(outline, user.roles[i])) {
            roles[count++] = user.roles[i];
        }
    }
    user.roles = roles;
    user.n_roles = count;
    Flotilla__V1__PutUserRequest request = FLOTILLA__V1__PUT_USER_REQUEST__INIT;
    request.user = &user;
    return client_call(client, ADMIN_METHOD("PutUser", put_user), &request.base, arena, failure) !=
               NULL ||
           failure_append(failure, " (at user '%s')", user.name);
}

/* Both lists are in order of name. */
static bool find_taken_names(struct client *client, const struct backup_outline *outline,
                             bool *is_taken, struct arena *arena, struct failure *failure)
{
    Flotilla__V1__ListUsersRequest request = FLOTILLA__V1__LIST_USERS_REQUEST__INIT;
    size_t next = 0;
    do {
        const Flotilla__V1__ListUsersResponse *page = caller_call(
            client, &(struct backup_call){BACKUP_LIST_USERS, &request.base}, arena, failure);
        if (page == NULL || page->stale) {
            return page != NULL && failure_set(failure, "NO_QUORUM", "the catalog has no quorum");
        }
        for (size_t i = 0; i < page->n_users; i++) {
            int order = 0;
            while (next < outline->users.count &&
                   (order = strcmp(outline->users.items[next]->name, page->users[i]->name)) <= 0) {
                is_taken[next++] = order == 0;
            }
        }
        request.page_token = page->next_page_token;
    } while (request.page_token[0] != '\0');
    return true;
}

bool accounts_restore(struct client *client, const struct backup_outline *outline,
                      size_t *user_count, struct failure *failure)
{
    struct arena arena = {0};
    bool *is_taken = ARENA_ARRAY(&arena, bool, outline->users.count);
    bool ok = find_taken_names(client, outline, is_taken, &arena, failure);
    for (size_t i = 0; ok && i < outline->roles.count; i++) {
        ok = add_role(client, outline->roles.items[i], &arena, failure);
    }
    for (size_t i = 0; ok && i < outline->users.count; i++) {
        ok = is_taken[i] || add_user(client, outline, *outline->users.items[i], &arena, failure);
        *user_count += !is_taken[i];
    }
    arena_free(&arena);
    return ok;
}

bool accounts_enforce(struct client *client, struct failure *failure)
{
    struct arena arena = {0};
    Flotilla__V1__EnableAuthenticationRequest request =
        FLOTILLA__V1__ENABLE_AUTHENTICATION_REQUEST__INIT;
    struct failure refusal = {0};
    /* A repeat is refused because the first attempt has taken effect. */
    bool ok = client_call(client, ADMIN_METHOD("EnableAuthentication", enable_authentication),
                          &request.base, &arena, &refusal) != NULL ||
              failure_has_reason(&refusal, "UNAUTHENTICATED");
    if (!ok) {
        *failure = refusal;
    }
    arena_free(&arena);
    return ok;
}
