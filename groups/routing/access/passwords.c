/* A queue of hashings, each with the calls that wait for it. A salt stands for a user. */
#include "groups/routing/access/passwords.h"

#include "base/assert.h"
#include "base/containers.h"
#include "groups/routing/route_call.h"
#include "groups/routing/router_parts.h"

/* After a hashing, in multiples of the time that it took, for each loop of the node. */
enum { PAUSE_FACTOR = 3, MAX_PAUSE_MS = 5000 };
/* New passwords may owe this much of their pauses, or a script that makes a few users would find
 * its first login waiting. */
enum { MAX_OWED_MS = 30 * 1000 };

/* In its call's arena. */
struct waiter {
    STAILQ_ENTRY(waiter) link;
    struct route_call *call;
    passwords_handler *handler;
    void *context;
};

struct hashing {
    struct job job;
    TAILQ_ENTRY(hashing) link;
    struct passwords *passwords;
    STAILQ_HEAD(, waiter) waiters;
    char *host;
    struct buffer password;
    uint8_t salt[PASSWORD_SALT_BYTES];
    uint32_t cost;
    bool is_new;
    uint8_t expected_hash[PASSWORD_HASH_BYTES];
    uint8_t hash[PASSWORD_HASH_BYTES];
};

TAILQ_HEAD(hashings, hashing);

struct passwords {
    struct router *router;
    size_t loop_count;
    struct hashings queue;
    bool is_busy; /* It is hashing the first of the queue, or pausing. */
    uint64_t started_ms;
    uint64_t owed_until_ms;
};

struct passwords *passwords_create(struct router *router, size_t loop_count)
{
    struct passwords *passwords = ALLOC(struct passwords);
    *passwords = (struct passwords){.router = router, .loop_count = loop_count};
    TAILQ_INIT(&passwords->queue);
    return passwords;
}

void passwords_destroy(struct passwords *passwords)
{
    ASSERT(TAILQ_EMPTY(&passwords->queue));
    free(passwords);
}

static uint64_t read_clock(const struct passwords *passwords)
{
    return passwords->router->platform->now_ms(passwords->router->platform);
}

/* It is out of the queue. */
static void answer(struct hashing *hashing, bool closed)
{
    struct waiter *waiter = NULL;
    struct waiter *next = NULL;
    STAILQ_FOREACH_SAFE (waiter, &hashing->waiters, link, next) {
        if (closed) {
            route_refuse(waiter->call, REASON_CLOSED, "this node is shutting down; try another");
        } else {
            struct slice hash = slice_make(hashing->hash, sizeof hashing->hash);
            waiter->handler(waiter->call, arena_copy(waiter->call->arena, hash), waiter->context);
        }
    }
    if (hashing->password.size > 0) {
        explicit_bzero(hashing->password.data, hashing->password.size);
    }
    buffer_free(&hashing->password);
    free(hashing->host);
    free(hashing);
}

/* One whose callers have given up is hashed all the same, or short deadlines would buy guesses. */
static void start_next(void *context, bool closed)
{
    struct passwords *passwords = context;
    struct hashing *hashing = TAILQ_FIRST(&passwords->queue);
    passwords->is_busy = hashing != NULL;
    if (hashing == NULL) {
        return;
    }
    passwords->started_ms = read_clock(passwords);
    if (closed) {
        TAILQ_REMOVE(&passwords->queue, hashing, link);
        answer(hashing, true);
        host_call_later(passwords->router->host, passwords->started_ms, start_next, passwords);
    } else {
        struct platform *platform = passwords->router->platform;
        platform->execute(platform, JOB_LANE_PASSWORD, &hashing->job);
    }
}

static void run(struct job *job)
{
    struct hashing *hashing = CONTAINER_OF(job, struct hashing, job);
    password_hash(buffer_slice(&hashing->password), slice_make(hashing->salt, sizeof hashing->salt),
                  hashing->cost, hashing->hash);
}

static bool has_salt(const struct hashing *hashing, const uint8_t *salt)
{
    return memcmp(hashing->salt, salt, sizeof hashing->salt) == 0;
}

/* Those from its host go to the back, and behind them those for its user there. */
static void send_back(struct hashings *queue, const struct hashing *wrong)
{
    struct hashings of_host = TAILQ_HEAD_INITIALIZER(of_host);
    struct hashings of_user = TAILQ_HEAD_INITIALIZER(of_user);
    struct hashing *hashing = NULL;
    struct hashing *next = NULL;
    TAILQ_FOREACH_SAFE (hashing, queue, link, next) {
        if (strcmp(hashing->host, wrong->host) == 0) {
            struct hashings *back = has_salt(hashing, wrong->salt) ? &of_user : &of_host;
            TAILQ_REMOVE(queue, hashing, link);
            TAILQ_INSERT_TAIL(back, hashing, link);
        }
    }
    TAILQ_CONCAT(queue, &of_host, link);
    TAILQ_CONCAT(queue, &of_user, link);
}

/* Returns what must be taken now. */
static uint64_t defer_pause(struct passwords *passwords, uint64_t now_ms, uint64_t pause_ms)
{
    passwords->owed_until_ms = MAX(passwords->owed_until_ms, now_ms) + pause_ms;
    return MAX(passwords->owed_until_ms - now_ms, MAX_OWED_MS) - MAX_OWED_MS;
}

static void finish(struct job *job)
{
    struct hashing *hashing = CONTAINER_OF(job, struct hashing, job);
    struct passwords *passwords = hashing->passwords;
    TAILQ_REMOVE(&passwords->queue, hashing, link);
    uint64_t now_ms = read_clock(passwords);
    uint64_t pause_ms = 0;
    if (!password_hashes_equal(hashing->hash, hashing->expected_hash)) {
        pause_ms = (now_ms - passwords->started_ms + 1) * PAUSE_FACTOR * passwords->loop_count;
        send_back(&passwords->queue, hashing);
    }
    if (hashing->is_new) {
        pause_ms = defer_pause(passwords, now_ms, MIN(pause_ms, MAX_PAUSE_MS));
    }
    answer(hashing, false);
    host_call_later(passwords->router->host, now_ms + MIN(pause_ms, MAX_PAUSE_MS), start_next,
                    passwords);
}

static struct hashing *add_hashing(struct passwords *passwords,
                                   const struct password_request *request, const char *host)
{
    struct hashing *hashing = ALLOC(struct hashing);
    *hashing = (struct hashing){.job = {run, finish},
                                .passwords = passwords,
                                .host = alloc_string(host),
                                .cost = request->cost,
                                .is_new = request->is_new};
    STAILQ_INIT(&hashing->waiters);
    buffer_append(&hashing->password, request->password);
    slice_copy_to(request->salt, hashing->salt);
    slice_copy_to(request->expected_hash, hashing->expected_hash);
    TAILQ_INSERT_TAIL(&passwords->queue, hashing, link);
    return hashing;
}

static const char *get_host(const struct password_request *request)
{
    const struct login *login = request->call->login;
    const char *host =
        request->remote_host == NULL && login != NULL ? login->remote_host : request->remote_host;
    return host != NULL ? host : "";
}

bool passwords_have_room(const struct password_request *request)
{
    size_t count = 0;
    size_t host_count = 0;
    size_t user_count = 0;
    const struct hashing *hashing = NULL;
    TAILQ_FOREACH (hashing, &request->call->router->passwords->queue, link) {
        bool is_of_host = strcmp(hashing->host, get_host(request)) == 0;
        count++;
        host_count += is_of_host;
        user_count += is_of_host && has_salt(hashing, request->salt.data);
    }
    return count < PASSWORDS_MAX_QUEUED && host_count < PASSWORDS_MAX_QUEUED_BY_HOST &&
           user_count < PASSWORDS_MAX_QUEUED_BY_USER;
}

static struct hashing *find_equal(struct passwords *passwords,
                                  const struct password_request *request)
{
    struct hashing *hashing = NULL;
    TAILQ_FOREACH (hashing, &passwords->queue, link) {
        if (has_salt(hashing, request->salt.data) && hashing->cost == request->cost &&
            strcmp(hashing->host, get_host(request)) == 0 &&
            slice_equal(buffer_slice(&hashing->password), request->password)) {
            break;
        }
    }
    return hashing;
}

void passwords_hash(const struct password_request *request)
{
    ASSERT(request->salt.size == PASSWORD_SALT_BYTES &&
           request->expected_hash.size <= PASSWORD_HASH_BYTES);
    struct route_call *call = request->call;
    struct passwords *passwords = call->router->passwords;
    struct hashing *hashing = find_equal(passwords, request);
    if (hashing == NULL && !passwords_have_room(request)) {
        route_refuse(call, REASON_OVERLOADED,
                     "too many passwords wait to be checked; try again, or use a token");
        return;
    }
    hashing = hashing != NULL ? hashing : add_hashing(passwords, request, get_host(request));
    struct waiter *waiter = ARENA_NEW(call->arena, struct waiter);
    *waiter =
        (struct waiter){.call = call, .handler = request->handler, .context = request->context};
    STAILQ_INSERT_TAIL(&hashing->waiters, waiter, link);
    if (!passwords->is_busy) {
        passwords->is_busy = true;
        host_call_later(call->router->host, read_clock(passwords), start_next, passwords);
    }
}

void passwords_hash_new(StoredCredential *password, struct password_request request)
{
    struct platform *platform = request.call->router->platform;
    uint64_t salt[PASSWORD_SALT_BYTES / sizeof(uint64_t)];
    for (size_t i = 0; i < COUNT_OF(salt); i++) {
        salt[i] = platform->random(platform);
    }
    request.salt = arena_copy(request.call->arena, slice_make(salt, sizeof salt));
    request.cost = password->cost = PASSWORD_DEFAULT_COST;
    password->salt = slice_to_field(request.salt);
    request.is_new = true;
    passwords_hash(&request);
}

void passwords_expect(struct password_request *request, const StoredCredential *password)
{
    static const uint8_t nobodys_salt[PASSWORD_SALT_BYTES];
    request->salt = slice_make(nobodys_salt, sizeof nobodys_salt);
    request->cost = PASSWORD_DEFAULT_COST;
    if (password != NULL) {
        request->salt = slice_from_field(password->salt);
        request->cost = password->cost;
        request->expected_hash = slice_from_field(password->hash);
    }
}
