/* Which names, specs, timings and nodes the catalog accepts. */
#include "groups/machines/catalog/catalog.h"

#include "base/message.h"
#include "groups/raft/raft.h"

#define DIGITS "0123456789"
#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS

/* How much of the text's start is a valid name; zero if none is. The first character is restricted
 * so that no name reads as a flag, or as `..` in a URL. */
static size_t measure_name(const char *text)
{
    size_t size = strspn(text, LETTERS_AND_DIGITS "-_.");
    return strspn(text, LETTERS_AND_DIGITS) > 0 && size <= LIMIT_NAME_BYTES ? size : 0;
}

bool catalog_check_name(const char *what, const char *name, struct status *status)
{
    size_t size = measure_name(name);
    if (size == 0 || name[size] != '\0') {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "a %s's name has 1 to %d letters, digits, '-', '_' and '.', and starts "
                           "with a letter or a digit",
                           what, LIMIT_NAME_BYTES);
    }
    return true;
}

bool catalog_check_group_name(const char *name, struct status *status)
{
    if (slice_starts_with(slice_from_text(name), slice_from_text(CATALOG_STAGED_PREFIX))) {
        name += strlen(CATALOG_STAGED_PREFIX);
    }
    size_t size = measure_name(name);
    if (size > 0 && name[size] == CATALOG_SHARD_SEPARATOR) {
        size_t end = size + 1 + strspn(name + size + 1, DIGITS);
        if (end > size + 1 && end + strlen(CATALOG_STAGED_PREFIX) <= CATALOG_MAX_SHARD_NAME_BYTES &&
            name[end] == '\0') {
            return true;
        }
    }
    return catalog_check_name("group", name, status);
}

size_t catalog_get_min_voters(Flotilla__Disk__V1__Policy policy)
{
    return policy == FLOTILLA__DISK__V1__POLICY__POLICY_REPLICATED ? RAFT_MIN_REPLICATED_VOTERS : 1;
}

static bool check_replication(size_t voter_count, Flotilla__Disk__V1__Policy policy,
                              struct status *status)
{
    if (voter_count > RAFT_MAX_VOTERS) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "a group has at most %d voters, not %zu", RAFT_MAX_VOTERS, voter_count);
    }
    if (policy != FLOTILLA__DISK__V1__POLICY__POLICY_DURABLE &&
        policy != FLOTILLA__DISK__V1__POLICY__POLICY_REPLICATED) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "the policy is unknown; use durable or replicated");
    }
    return voter_count == 0 || voter_count >= catalog_get_min_voters(policy) ||
           status_fail(status, REASON_INVALID_ARGUMENT,
                       "the replicated policy needs %d voters or more, not %zu",
                       RAFT_MIN_REPLICATED_VOTERS, voter_count);
}

static bool check_retention(const Flotilla__Disk__V1__Retention *retention, struct status *status)
{
    if (retention == NULL) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "the spec has no retention");
    }
    if (retention->max_age_ms > CATALOG_MAX_AGE_MS) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "max_age_ms is over 100 years; use zero for no bound");
    }
    return true;
}

static uint64_t get_member_node_id(const Flotilla__Disk__V1__GroupSpec *spec, size_t position)
{
    return position < spec->n_voter_node_ids
               ? spec->voter_node_ids[position]
               : spec->learner_node_ids[position - spec->n_voter_node_ids];
}

static bool check_members(const Flotilla__Disk__V1__GroupSpec *spec, struct status *status)
{
    if (spec->n_voter_node_ids > 0 && spec->replicas != 0) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "give either replicas or voters, not both");
    }
    if (spec->n_voter_node_ids == 0 && spec->n_learner_node_ids > 0) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "a group with learners must name its voters too");
    }
    size_t count = spec->n_voter_node_ids + spec->n_learner_node_ids;
    if (count > LIMIT_NODES) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "a group has at most %d members",
                           LIMIT_NODES);
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < i; j++) {
            if (get_member_node_id(spec, i) == get_member_node_id(spec, j)) {
                return status_fail(status, REASON_INVALID_ARGUMENT,
                                   "a node is listed twice among the voters and learners");
            }
        }
    }
    return true;
}

bool catalog_check_group_spec(const Flotilla__Disk__V1__GroupSpec *spec, struct status *status)
{
    if (spec == NULL) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "the group has no spec");
    }
    return check_replication(MAX(spec->replicas, spec->n_voter_node_ids), spec->policy, status) &&
           check_members(spec, status) && check_retention(spec->retention, status);
}

static bool check_layout(const Flotilla__Disk__V1__KeyspaceSpec *spec, struct status *status)
{
    const Flotilla__Disk__V1__KeyLayout *layout = spec->layout;
    if (spec->etcd &&
        (!layout->no_split || layout->hashed || layout->unit_depth != 0 || spec->n_split_at > 0)) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "an etcd keyspace is one shard that never splits; leave out hashed, "
                           "unit_depth and split_at");
    }
    if (layout->no_split && (layout->hashed || layout->unit_depth != 0 || spec->n_split_at > 0)) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "a no_split keyspace is one unit in one ordered shard; leave out "
                           "hashed, unit_depth and split_at");
    }
    if (layout->hashed && spec->n_split_at > 0) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "split_at is for an ordered keyspace; give a hashed one shards");
    }
    if (layout->hashed != (spec->hashed_shards > 0)) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "shards is for a hashed keyspace; give an ordered one split_at");
    }
    if (spec->hashed_shards > CATALOG_MAX_SHARDS || spec->n_split_at >= CATALOG_MAX_SHARDS) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "a keyspace starts with at most %d shards", CATALOG_MAX_SHARDS);
    }
    if (layout->unit_depth > CATALOG_MAX_UNIT_DEPTH) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "unit_depth is at most %d",
                           CATALOG_MAX_UNIT_DEPTH);
    }
    return true;
}

static bool check_split_keys(const Flotilla__Disk__V1__KeyspaceSpec *spec, struct status *status)
{
    struct key_layout layout = {.unit_depth = spec->layout->unit_depth};
    struct slice previous = SLICE_EMPTY;
    size_t total_bytes = 0;
    for (size_t i = 0; i < spec->n_split_at; i++) {
        struct slice key = slice_from_field(spec->split_at[i]);
        total_bytes += key.size;
        if (key.size > CATALOG_MAX_SPLIT_KEY_BYTES || total_bytes > CATALOG_MAX_SPLIT_BYTES) {
            return status_fail(status, REASON_INVALID_ARGUMENT,
                               "split_at takes keys of at most %d bytes, and %d bytes together",
                               CATALOG_MAX_SPLIT_KEY_BYTES, CATALOG_MAX_SPLIT_BYTES);
        }
        if (slice_compare(previous, key) >= 0) {
            return status_fail(status, REASON_INVALID_ARGUMENT,
                               "split_at[%zu] is empty or not above the key before it", i);
        }
        if (key_layout_get_unit(&layout, key).size != key.size) {
            return status_fail(status, REASON_INVALID_ARGUMENT,
                               "split_at[%zu] falls inside a unit; cut it after segment %u", i,
                               layout.unit_depth);
        }
        previous = key;
    }
    return true;
}

bool catalog_check_keyspace_spec(const Flotilla__Disk__V1__KeyspaceSpec *spec,
                                 struct status *status)
{
    if (spec == NULL || spec->layout == NULL) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "the keyspace has no layout");
    }
    return check_layout(spec, status) && check_split_keys(spec, status) &&
           check_replication(spec->replicas, spec->policy, status) &&
           check_retention(spec->history, status);
}

bool catalog_check_split_key(const struct key_layout *layout, struct slice at,
                             struct status *status)
{
    if (layout->no_split) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "a no_split keyspace is one unit, which stays in one shard");
    }
    if (layout->hashed) {
        return at.size == sizeof(struct unit_hash) ||
               status_fail(status, REASON_INVALID_ARGUMENT,
                           "a boundary of a hashed keyspace is a hash of %zu bytes",
                           sizeof(struct unit_hash));
    }
    if (at.size == 0 || at.size > CATALOG_MAX_SPLIT_KEY_BYTES) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "a boundary has 1 to %d bytes",
                           CATALOG_MAX_SPLIT_KEY_BYTES);
    }
    return key_layout_get_unit(layout, at).size == at.size ||
           status_fail(status, REASON_INVALID_ARGUMENT,
                       "the key falls inside a unit; cut it after segment %u", layout->unit_depth);
}

bool catalog_check_timing(const Flotilla__Disk__V1__Timing *timing, struct status *status)
{
    struct raft_timing asked = raft_timing_from_message(timing);
    return raft_timing_is_sound(&asked) ||
           status_fail(
               status, REASON_INVALID_ARGUMENT,
               "the heartbeat must be at least %d ms; the election timeout must start at %d "
               "heartbeats or more, span at least one, and end by %d ms; and the drift "
               "must be at most %d ppm",
               RAFT_MIN_HEARTBEAT_MS, RAFT_MIN_HEARTBEATS_PER_ELECTION, RAFT_MAX_ELECTION_MS,
               RAFT_MAX_DRIFT_PPM);
}

static bool are_pins_sound(const Flotilla__Disk__V1__CatalogNode *node)
{
    for (size_t i = 0; i < node->n_pins; i++) {
        if (node->pins[i].len != CATALOG_PIN_BYTES) {
            return false;
        }
    }
    return node->n_pins == 1 ||
           (node->n_pins == CATALOG_MAX_PINS &&
            !slice_equal(slice_from_field(node->pins[0]), slice_from_field(node->pins[1])));
}

bool catalog_check_node_details(const Flotilla__Disk__V1__CatalogNode *node, struct status *status)
{
    if (node == NULL || node->abilities == NULL) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "the node does not say which versions it speaks");
    }
    const char *texts[] = {node->zone, node->peer_address, node->client_address,
                           node->abilities->release};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (strlen(texts[i]) > CATALOG_MAX_TEXT_BYTES) {
            return status_fail(status, REASON_INVALID_ARGUMENT,
                               "a node's zone, addresses and release have at most %d bytes each",
                               CATALOG_MAX_TEXT_BYTES);
        }
    }
    return are_pins_sound(node) ||
           status_fail(status, REASON_INVALID_ARGUMENT,
                       "a node has one pin of %d bytes, or two that differ", CATALOG_PIN_BYTES);
}
