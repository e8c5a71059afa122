/* Edits users, and turns authentication on. An edit builds the new record before it stores any. */
#include "groups/machines/catalog/catalog_access_actions.h"

bool catalog_check_edit_fits(struct catalog_action *action, Flotilla__Disk__V1__Edit edit,
                             const char *what, const char *name, bool exists)
{
    if (exists && edit == ACCESS_EDIT(CREATE)) {
        return status_fail(action->status, REASON_ALREADY_EXISTS,
                           "there is a %s '%s' already; change it, or use another name", what,
                           name);
    }
    return exists || edit == ACCESS_EDIT(CREATE) || edit == ACCESS_EDIT(REPLACE) ||
           status_fail(action->status, REASON_NOT_FOUND, "there is no %s '%s'", what, name);
}

/* ---- The last administrator ---- */

static bool can_administer(const StoredUser *user)
{
    return user != NULL && user->n_credentials > 0 && catalog_has_role(user, CATALOG_ADMIN_NAME);
}

static bool is_other_administrator(const StoredUser *user, const char *name)
{
    return can_administer(user) && strcmp(user->name, name) != 0;
}

static bool check_other_administrator(struct catalog_action *action, const char *name)
{
    return catalog_store_search_users(action->store, is_other_administrator, name) != NULL ||
           status_fail(action->status, REASON_PRECONDITION_FAILED,
                       "nobody could administer the cluster; first give %s user the role 'admin' "
                       "and a credential",
                       name[0] != '\0' ? "another" : "a");
}

static bool enable_authentication(struct catalog_action *action)
{
    if (!check_other_administrator(action, "")) {
        return false;
    }
    action->store->header.authenticates = true;
    catalog_store_announce_header(action->store);
    return true;
}

/* ---- Editing ---- */

/* With room for all that an edit may add. */
static StoredUser *begin_user(struct arena *arena, const UserEdit *edit, const StoredUser *old)
{
    StoredUser *user = message_create(&flotilla__disk__v1__catalog_user__descriptor, arena);
    user->name = edit->name;
    user->roles = ARENA_ARRAY(arena, char *, (size_t)2 * CATALOG_MAX_USER_ROLES);
    user->credentials = ARENA_ARRAY(arena, StoredCredential *, (size_t)2 * CATALOG_MAX_CREDENTIALS);
    if (old == NULL || edit->edit != ACCESS_EDIT(UPDATE)) {
        return user;
    }
    const StoredUser removed = {.roles = edit->removed_roles,
                                .n_roles = edit->n_removed_roles,
                                .credentials = edit->removed_credentials,
                                .n_credentials = edit->n_removed_credentials};
    for (size_t i = 0; i < old->n_roles; i++) {
        if (!catalog_has_role(&removed, old->roles[i])) {
            user->roles[user->n_roles++] = old->roles[i];
        }
    }
    for (size_t i = 0; i < old->n_credentials; i++) {
        StoredCredential *credential = old->credentials[i];
        if (catalog_find_credential(&removed, credential->kind, credential->name) == NULL) {
            user->credentials[user->n_credentials++] = credential;
        }
    }
    return user;
}

/* A slip in a token's name must not pass for a revocation. */
static bool check_expectations(struct catalog_action *action, const UserEdit *edit,
                               const StoredUser *old)
{
    for (size_t i = 0; i < edit->n_removed_credentials; i++) {
        const StoredCredential *removed = edit->removed_credentials[i];
        if (removed->kind == CREDENTIAL_KIND(TOKEN) &&
            catalog_find_credential(old, removed->kind, removed->name) == NULL) {
            return status_fail(action->status, REASON_NOT_FOUND,
                               "user '%s' has no token of that name; list the users to see theirs",
                               old->name);
        }
    }
    bool holds = edit->expected_credential_id == 0;
    for (size_t i = 0; i < old->n_credentials; i++) {
        holds = holds || old->credentials[i]->id == edit->expected_credential_id;
    }
    return holds || status_fail(action->status, REASON_UNAUTHENTICATED,
                                "the caller's credential has been withdrawn");
}

static bool add_role(struct catalog_action *action, StoredUser *user, char *role)
{
    if (strcmp(role, CATALOG_ADMIN_NAME) != 0 &&
        catalog_store_find_role(action->store, role) == NULL) {
        return status_fail(action->status, REASON_NOT_FOUND,
                           "there is no role '%s'; create it first", role);
    }
    if (!catalog_has_role(user, role)) {
        user->roles[user->n_roles++] = role;
    }
    return true;
}

static bool is_unused(struct catalog_action *action, const StoredUser *user,
                      const StoredCredential *added)
{
    const char *owner = catalog_store_find_credential_owner(action->store, added);
    bool unused = owner == NULL || strcmp(owner, user->name) == 0;
    for (size_t i = 0; added->kind == CREDENTIAL_KIND(TOKEN) && i < user->n_credentials; i++) {
        const StoredCredential *other = user->credentials[i];
        unused =
            unused && (other->kind != added->kind ||
                       !slice_equal(slice_from_field(other->hash), slice_from_field(added->hash)));
    }
    return unused ||
           status_fail(action->status, REASON_ALREADY_EXISTS, "user '%s' has that %s already",
                       owner != NULL ? owner : user->name,
                       added->kind == CREDENTIAL_KIND(TOKEN) ? "token" : "certificate");
}

static bool add_credential(struct catalog_action *action, StoredUser *user,
                           const StoredCredential *added)
{
    StoredCredential *credential = catalog_find_credential(user, added->kind, added->name);
    if (credential != NULL && added->kind == CREDENTIAL_KIND(TOKEN)) {
        return status_fail(action->status, REASON_ALREADY_EXISTS,
                           "user '%s' has a token of that name; revoke it, or use another name",
                           user->name);
    }
    if (!is_unused(action, user, added)) {
        return false;
    }
    StoredCredential *copy =
        message_create(&flotilla__disk__v1__credential__descriptor, action->store->arena);
    copy->kind = added->kind;
    copy->name = added->name;
    copy->hash = added->hash;
    copy->salt = added->salt;
    copy->cost = added->cost;
    size_t place = 0;
    while (place < user->n_credentials && user->credentials[place] != credential) {
        place++;
    }
    user->credentials[place] = copy;
    user->n_credentials = MAX(user->n_credentials, place + 1);
    return true;
}

/* NULL, with the status filled, if the edit is refused. */
static StoredUser *build_user(struct catalog_action *action, const UserEdit *edit,
                              const StoredUser *old)
{
    StoredUser *user = begin_user(action->store->arena, edit, old);
    bool built = true;
    for (size_t i = 0; built && i < edit->n_added_roles; i++) {
        built = add_role(action, user, edit->added_roles[i]);
    }
    for (size_t i = 0; built && i < edit->n_added_credentials; i++) {
        built = add_credential(action, user, edit->added_credentials[i]);
    }
    if (built &&
        (user->n_roles > CATALOG_MAX_USER_ROLES || user->n_credentials > CATALOG_MAX_CREDENTIALS)) {
        built = status_fail(action->status, REASON_TOO_LARGE,
                            "a user has at most %d roles and %d credentials; remove some first",
                            CATALOG_MAX_USER_ROLES, CATALOG_MAX_CREDENTIALS);
    }
    if (built && old == NULL && action->store->header.user_count >= CATALOG_MAX_USERS) {
        built = status_fail(action->status, REASON_NO_SPACE,
                            "a cluster has at most %d users; delete some", CATALOG_MAX_USERS);
    }
    return built ? user : NULL;
}

/* A credential that is put again as it was keeps its id, and so its open streams. */
static void assign_ids(struct catalog_store *store, StoredUser *user, const StoredUser *old)
{
    user->id = old != NULL ? old->id : ++store->header.last_access_id;
    for (size_t i = 0; i < user->n_credentials; i++) {
        StoredCredential *credential = user->credentials[i];
        const StoredCredential *former =
            old != NULL ? catalog_find_credential(old, credential->kind, credential->name) : NULL;
        bool is_same =
            former != NULL && former->cost == credential->cost &&
            slice_equal(slice_from_field(former->hash), slice_from_field(credential->hash)) &&
            slice_equal(slice_from_field(former->salt), slice_from_field(credential->salt));
        credential->id = is_same ? former->id : ++store->header.last_access_id;
    }
}

static bool edit_user(struct catalog_action *action, const UserEdit *edit)
{
    if (!catalog_check_user_edit(edit, action->status)) {
        return false;
    }
    struct catalog_store *store = action->store;
    const StoredUser *old = catalog_store_find_user(store, edit->name);
    if (!catalog_check_edit_fits(action, edit->edit, "user", edit->name, old != NULL) ||
        (old != NULL && !check_expectations(action, edit, old))) {
        return false;
    }
    StoredUser *user = NULL;
    if (edit->edit != ACCESS_EDIT(DELETE) && (user = build_user(action, edit, old)) == NULL) {
        return false;
    }
    if (store->header.authenticates && can_administer(old) && !can_administer(user) &&
        !check_other_administrator(action, edit->name)) {
        return false;
    }
    if (user != NULL) {
        assign_ids(store, user, old);
    }
    catalog_store_replace_user(store, old, user);
    return true;
}

bool catalog_change_access(struct catalog_action *action)
{
    const Flotilla__Disk__V1__AccessCommand *command = action->command->access;
    switch (command->action_case) {
    case FLOTILLA__DISK__V1__ACCESS_COMMAND__ACTION_USER:
        return edit_user(action, command->user);
    case FLOTILLA__DISK__V1__ACCESS_COMMAND__ACTION_ROLE:
        return catalog_edit_role(action, command->role);
    case FLOTILLA__DISK__V1__ACCESS_COMMAND__ACTION_ENABLE_AUTHENTICATION:
        return enable_authentication(action);
    default:
        return status_fail(action->status, REASON_INVALID_ARGUMENT,
                           "the change of access is of no known kind");
    }
}
