/* Simulated clients. Each runs one operation at a time, through any node, and checks the answer. */
#pragma once

#include "flotilla/v1/common.pb-c.h"
#include "tests/sim/checks/chronicle.h"
#include "tests/sim/checks/history.h"
#include "tests/sim/world/call.h"

enum { LOAD_KEY_COUNT = 6, LOAD_MAX_LOGS = 12, LOAD_MAX_WRITES = 8, LOAD_MAX_WATCHERS = 3 };

/* The last acknowledged write to an object, for stale reads to wait for. */
struct bookmark {
    struct buffer token;
    uint64_t position;
};

/* A key that is only ever put, so that its versions have no gaps. */
struct sim_key {
    struct object object; /* Its name is the key. */
    const char *keyspace;
    struct bookmark bookmark;
    uint64_t top_version; /* The highest that was read, and its revision. */
    uint64_t top_revision;
    struct earlier_put {
        struct buffer request; /* Packed, with a request id. Empty if there is none. */
        uint64_t write_id;
        uint64_t group_id; /* That acknowledged it. */
    } earlier_put;
};

struct sim_log {
    struct object object; /* Its name is the group's. */
    struct bookmark bookmark;
    uint64_t claims_sent;
    uint64_t epoch;           /* The newest known. */
    uint64_t epoch_offset;    /* Where its records begin. */
    uint64_t trim_asked_to;   /* No record at or above this offset may be gone. */
    struct buffer index_hash; /* The last that was acknowledged. Empty for none. */
};

/* A key with a ttl or a lease, put once. Times are true ones. */
struct mortal {
    char *keyspace;
    char key[16];
    uint64_t ttl_ms;
    uint64_t lease;
    bool put;                /* Acknowledged. */
    bool doomed;             /* Someone has tried to remove it. */
    bool found_last;         /* By the last get. */
    uint64_t first_until_us; /* Well after it would have expired, had nobody renewed it. */
    uint64_t safe_until_us;  /* It must not expire before this. */
    uint64_t gone_us;        /* When it was first known to be gone, or zero. */
};

/* A change that expected this generation of the group succeeded, so no other may. */
struct won_generation {
    uint64_t group_id;
    uint64_t generation;
};

/* What all clients share. */
struct load {
    struct sim *sim;
    struct history history;
    bool running; /* Clients draw one operation after another. */
    bool mending; /* The faults have ended, but the node that is asked may yet be shut out. */
    bool at_rest; /* Every fault is mended, and every group has settled since. */
    bool list_was_stale;
    bool is_balanced; /* By the last preview. */
    struct client *clients;
    uint64_t last_request_id;

    struct sim_key keys[LOAD_KEY_COUNT];
    struct sim_log logs[LOAD_MAX_LOGS];
    VECTOR(struct mortal) mortals;
    VECTOR(char *) group_names; /* Of those that are never removed or merged. */
    VECTOR(struct won_generation) won_generations;
    struct watcher *watchers[LOAD_MAX_WATCHERS];
};

struct client {
    struct load *load;
    struct sim *sim;
    struct event next;
    struct sim_call call;
    bool busy;
    enum reason last_reason;

    /* The operation under way. */
    const struct operation *operation;
    uint64_t started_us;
    size_t target;                   /* Which key, log or mortal. */
    uint64_t floors[LOAD_KEY_COUNT]; /* What its reads must reach. */
    uint64_t group_id;               /* For one on the cluster. */
    struct buffer page_token;        /* Of a scan, */
    size_t scanned_count;            /* which has passed this many keys. */
    bool reverse;
    struct buffer pages; /* Of a checkpoint. */
    uint64_t writes[LOAD_MAX_WRITES];
    size_t write_count;
    route_handler *handler;
    const ProtobufCMessage *request;
    bool has_request_id;
    unsigned sent_count;
    uint64_t sent_us;
    bool uncertain; /* An earlier call may have taken effect. */
};

struct operation {
    const char *name;
    unsigned weight;
    enum { ON_KEY, ON_LOG, ON_MORTAL, ON_CLUSTER } target_kind;
    /* Builds a request and calls client_send(). */
    void (*start)(struct client *client);
    /* Checks a success. May be NULL, and may go on with client_continue(). */
    void (*succeed)(struct client *client, const void *request, const void *response);
    /* Checks any failure but the ones that faults explain. NULL if there should be none. */
    void (*refuse)(struct client *client, const void *request, const struct status *status);
};

#define CLIENT_NEW(client, name) \
    message_create(&flotilla__v1__##name##__descriptor, &(client)->call.arena)

void client_init(struct client *client, struct load *load);
void client_start(struct client *client, const struct operation *operation, size_t target);

/* Ends the operation under way, which succeeded, and starts another at once on the same target. */
void client_continue(struct client *client, const struct operation *operation);

/* Sends the request, and again after an unknown outcome if it has request ids. */
void client_send(struct client *client, route_handler *handler, const ProtobufCMessage *request);

/* For an operation that does not go through client_send(). */
void client_end(struct client *client, enum reason reason);

struct sim_node *client_draw_node(struct client *client);
/* The groups that the catalog has now, but for the passing ones. */
size_t client_count_groups(const struct load *load);
const Flotilla__Disk__V1__CatalogGroup *client_find_group(const struct load *load, size_t number);

/* What the target of an operation on the cluster named at its start. The group may have merged. */
const Flotilla__Disk__V1__CatalogGroup *client_get_group(const struct client *client);
struct sim_node *client_get_machine(const struct client *client);

/* The target of an operation on a log, and what its group has applied. */
struct sim_log *client_get_log(const struct client *client);
const struct log_story *client_get_log_story(const struct client *client);

/* For operation.refuse: the cluster has changed since the request was made up. */
void client_allow_refusal(struct client *client, const void *request, const struct status *status);
/* The same, or the request makes no sense for the group that it happens to name. */
void client_allow_senseless(struct client *client, const void *request,
                            const struct status *status);

/* Half of the time a read under a lease, which must be as linearizable as the default. */
Flotilla__V1__Consistency client_draw_consistency(struct client *client);

bool client_draw(struct client *client, unsigned percent);

/* Adds a write to the operation, and returns its value. */
ProtobufCBinaryData client_add_write(struct client *client, struct object *object);

/* A fresh id if the operation is to have them, which is drawn once; otherwise empty. */
ProtobufCBinaryData client_make_request_id(struct client *client);

/* Settles a write that failed with this reason, by what the reason promises. */
void client_fail_write(struct client *client, uint64_t write_id, enum reason reason);

/* The reason of one item of a batch or a stream. Fails the run if none should have it. */
enum reason client_read_error(const Flotilla__V1__Error *error);

void bookmark_set(struct bookmark *bookmark, ProtobufCBinaryData token, uint64_t position);

/* Makes the read stale, often with the bookmark's token, and returns what it must then reach. */
uint64_t client_make_read_stale(struct client *client, const struct bookmark *bookmark,
                                ProtobufCBinaryData **tokens, size_t *token_count);

static inline ProtobufCBinaryData field_from_text(const char *text)
{
    return slice_to_field(slice_from_text(text));
}
