/* One job at a time works on a spool, and pieces gather in memory meanwhile. */
#include "groups/host/snapshots/receiving.h"

#include <inttypes.h>

#include "base/logging.h"
#include "base/message.h"
#include "groups/host/filling.h"
#include "groups/host/scrub/quarantine.h"
#include "groups/host/snapshots/install.h"
#include "groups/host/stored_records.h"

/* Pieces that wait for the disk. Beyond this they are dropped, whatever the sender's window. */
enum { MAX_GATHERED_BYTES = 4 * MIB };

struct incoming {
    struct replica *replica;
    struct spool_id spool;
    enum { SCANNING, SPOOLING, VERIFYING, INSTALLING } phase;
    struct arena arena;
    const snapshot_manifest *manifest; /* NULL for a spool that a start found, until its offer. */
    uint64_t sender_node_id;
    uint64_t round;
    uint64_t heard_ms;
    bool has_place;
    struct timer timer;
    uint64_t expected_offset; /* The end of what is spooled, being written or gathered. */
    struct buffer gathered;
    uint64_t work_count;
    bool busy;
    bool dropped;

    /* The job's, while one is out. */
    struct job job;
    uint64_t spooled_offset;
    struct buffer writing;
    struct snapshot_reader *reader;
    enum snapshot_reading reading;
    bool step_succeeded;
};

static void advance(struct incoming *incoming);

static void reply(const struct replica *replica, uint64_t node_id, const snapshot_message *to,
                  snapshot_verdict verdict, uint64_t offset)
{
    struct snapshot_counts *counts = &replica->host->snapshots.counts;
    counts->refused_busy += verdict == VERDICT(BUSY);
    counts->refused_no_space += verdict == VERDICT(NO_SPACE);
    counts->refused_damaged += verdict == VERDICT(DAMAGED);

    Flotilla__Peer__V1__SnapshotAnswer answer = FLOTILLA__PEER__V1__SNAPSHOT_ANSWER__INIT;
    answer.verdict = verdict;
    answer.offset = offset;
    snapshot_message message = FLOTILLA__PEER__V1__SNAPSHOT_MESSAGE__INIT;
    message.replica_id = to->replica_id;
    message.tag = to->tag;
    message.round = to->round;
    message.body_case = SNAPSHOT_BODY(ANSWER);
    message.answer = &answer;
    transfer_post(replica->host, replica->group, node_id, &message);
}

static void tell_sender(const struct incoming *incoming, snapshot_verdict verdict, uint64_t offset)
{
    snapshot_message last = {
        .replica_id = incoming->replica->id, .tag = incoming->spool.tag, .round = incoming->round};
    reply(incoming->replica, incoming->sender_node_id, &last, verdict, offset);
}

static bool is_held(const struct replica *replica, const snapshot_manifest *manifest)
{
    const Flotilla__Disk__V1__LogBase *position = manifest->header->position;
    return replica->raft != NULL &&
           raft_holds_committed(replica->raft, position->index, position->term);
}

static bool can_install(const struct replica *replica, uint64_t from_node_id,
                        const Flotilla__Disk__V1__SnapshotHeader *header)
{
    return replica->raft != NULL ||
           (header != NULL && quarantine_accepts(replica, from_node_id, header->position));
}

/* ---- Places, and the end of a transfer ---- */

static size_t *get_place_count(struct host *host, const snapshot_manifest *manifest)
{
    return &host->snapshots.receiving_counts[transfer_classify(host, manifest->decoded_bytes)];
}

/* An install cannot be taken back, so no two may count on the same room. */
static bool has_free_place(struct host *host, const snapshot_manifest *manifest)
{
    uint64_t bytes = manifest->decoded_bytes;
    uint64_t promised = host->options.spools->promised_bytes;
    return *get_place_count(host, manifest) <
               transfer_count_places(host, transfer_classify(host, bytes)) &&
           (promised == 0 || transfer_has_room(host, promised + bytes, bytes));
}

static void set_place(struct incoming *incoming, bool has_place)
{
    if (has_place != incoming->has_place) {
        struct host *host = incoming->replica->host;
        size_t *count = get_place_count(host, incoming->manifest);
        *count = has_place ? *count + 1 : *count - 1;

        uint64_t bytes = incoming->manifest->decoded_bytes;
        host->options.spools->promised_bytes += has_place ? bytes : -bytes;
        incoming->has_place = has_place;
    }
}

static void destroy(struct incoming *incoming)
{
    snapshot_reader_destroy(incoming->reader);
    buffer_free(&incoming->gathered);
    buffer_free(&incoming->writing);
    arena_free(&incoming->arena);
    free(incoming);
}

void receiving_stop(struct replica *replica)
{
    struct incoming *incoming = replica->incoming;
    if (incoming == NULL) {
        return;
    }
    replica->incoming = NULL;
    set_place(incoming, false);
    timers_cancel(&replica->host->timers, &incoming->timer);
    transfer_discard(replica->host, incoming->spool, NULL);
    incoming->dropped = true;
    if (!incoming->busy) {
        destroy(incoming);
    }
}

static void conclude(struct incoming *incoming, snapshot_verdict verdict)
{
    tell_sender(incoming, verdict, 0);
    receiving_stop(incoming->replica);
}

/* A sender that has fallen silent loses its place, and later its spool. */
static void take_timer(struct host *host, struct timer *timer)
{
    struct incoming *incoming = CONTAINER_OF(timer, struct incoming, timer);
    uint64_t idle_at_ms = incoming->heard_ms + transfer_get_idle_ms(host);
    uint64_t stalled_at_ms = incoming->heard_ms + transfer_get_tuning(host)->stall_ms;
    if (incoming->phase >= VERIFYING) {
        return;
    }
    if (host->now_ms < idle_at_ms) {
        timers_set(&host->timers, timer, idle_at_ms);
    } else if (host->now_ms < stalled_at_ms) {
        set_place(incoming, false);
        timers_set(&host->timers, timer, stalled_at_ms);
    } else {
        receiving_stop(incoming->replica);
    }
}

static struct incoming *add(struct replica *replica, uint64_t tag)
{
    struct host *host = replica->host;
    struct incoming *incoming = ALLOC(struct incoming);
    incoming->replica = replica;
    incoming->spool = (struct spool_id){replica->group->id, true, tag};
    incoming->heard_ms = host->now_ms;
    incoming->timer.fire = take_timer;
    timers_set(&host->timers, &incoming->timer, host->now_ms + transfer_get_idle_ms(host));
    replica->incoming = incoming;
    return incoming;
}

/* ---- Steps, off the loop ---- */

/* Passes one whole chunk, or cuts the spool where a crash left none. */
static bool scan(struct incoming *incoming, struct spool_store *spools)
{
    uint64_t offset = incoming->spooled_offset;
    bool found = snapshot_read_frame(spools, incoming->spool, &offset, &incoming->writing) &&
                 offset <= incoming->manifest->stored_bytes;
    if (found) {
        incoming->spooled_offset = offset;
    } else {
        spools->ops->truncate(spools, incoming->spool, incoming->spooled_offset);
    }
    return found;
}

static bool spool(struct incoming *incoming, struct spool_store *spools)
{
    incoming->spooled_offset += incoming->writing.size;
    return spools->ops->append(spools, incoming->spool, buffer_slice(&incoming->writing));
}

static bool verify(struct incoming *incoming, struct spool_store *spools)
{
    incoming->reading = snapshot_reader_next(incoming->reader);
    return incoming->reading != SNAPSHOT_WHOLE || spools->ops->sync(spools, incoming->spool);
}

static void run_step(struct job *job)
{
    static bool (*const steps[])(struct incoming *, struct spool_store *) = {
        [SCANNING] = scan, [SPOOLING] = spool, [VERIFYING] = verify};
    struct incoming *incoming = CONTAINER_OF(job, struct incoming, job);
    const struct host *host = incoming->replica->host;
    if (!host->closed) {
        incoming->step_succeeded = steps[incoming->phase](incoming, host->options.spools);
    }
    buffer_free(&incoming->writing);
}

/* ---- Their results, on the loop ---- */

static void end_scan(struct incoming *incoming)
{
    incoming->phase = SPOOLING;
    incoming->expected_offset = incoming->spooled_offset;
    if (incoming->spooled_offset > 0) {
        incoming->replica->host->snapshots.counts.resumed++;
    }
    tell_sender(incoming, VERDICT(SEND_FROM), incoming->expected_offset);
}

static void end_verification(struct incoming *incoming)
{
    struct replica *replica = incoming->replica;
    if (incoming->reading == SNAPSHOT_LATER_VERSION) {
        transfer_stop_for_version(replica);
    } else if (incoming->reading == SNAPSHOT_DAMAGED) {
        LOG_FEW_WARN("group %" PRIu64 ": refused a snapshot from node %" PRIu64 " that fails its "
                     "checks; if this repeats, check both nodes' disks",
                     replica->group->id, incoming->sender_node_id);
        conclude(incoming, VERDICT(DAMAGED));
    } else if (!can_install(replica, incoming->sender_node_id, incoming->manifest->header)) {
        conclude(incoming, VERDICT(NO_REPLICA));
    } else if (is_held(replica, incoming->manifest)) {
        conclude(incoming, VERDICT(HELD));
    } else if (!transfer_has_room(replica->host, incoming->manifest->decoded_bytes,
                                  incoming->manifest->decoded_bytes)) {
        conclude(incoming, VERDICT(NO_SPACE));
    } else {
        incoming->phase = INSTALLING;
        snapshot_reader_destroy(incoming->reader);
        incoming->reader = NULL;
        install_begin(replica, incoming->manifest);
    }
}

static void finish_step(struct job *job)
{
    struct incoming *incoming = CONTAINER_OF(job, struct incoming, job);
    struct host *host = incoming->replica->host;
    incoming->busy = false;
    if (incoming->dropped) {
        destroy(incoming);
        return;
    }
    if (host->closed) {
        return;
    }
    host_read_clock(host);
    incoming->work_count++;
    if (incoming->phase != SCANNING && !incoming->step_succeeded) {
        conclude(incoming, VERDICT(NO_SPACE));
        return;
    }
    if (incoming->phase == VERIFYING && incoming->reading != SNAPSHOT_MORE) {
        end_verification(incoming);
        return;
    }
    if (incoming->phase == SPOOLING) {
        tell_sender(incoming, VERDICT(SPOOLED), incoming->spooled_offset);
    } else if (incoming->phase == SCANNING && !incoming->step_succeeded) {
        end_scan(incoming);
    }
    advance(incoming);
}

static void advance(struct incoming *incoming)
{
    struct host *host = incoming->replica->host;
    if (incoming->busy || incoming->phase == INSTALLING) {
        return;
    }
    if (incoming->phase == SPOOLING &&
        incoming->spooled_offset == incoming->manifest->stored_bytes) {
        incoming->phase = VERIFYING;
        incoming->reader = snapshot_reader_create(incoming->manifest, host->options.spools,
                                                  host->options.payload_version);
    } else if (incoming->phase == SPOOLING) {
        if (incoming->gathered.size == 0) {
            return;
        }
        incoming->writing = incoming->gathered;
        incoming->gathered = (struct buffer){0};
    }
    incoming->busy = true;
    incoming->job = (struct job){run_step, finish_step};
    host_execute(host, JOB_LANE_SNAPSHOT, &incoming->job);
}

/* ---- Messages ---- */

static bool fits_replica(const struct replica *replica, const snapshot_message *message)
{
    const snapshot_manifest *manifest = message->offer;
    const Flotilla__Disk__V1__SnapshotHeader *header = manifest->header;
    return snapshot_manifest_is_sound(manifest) && manifest->tag == message->tag &&
           header->group_id == replica->group->id &&
           lineage_equal(replica->group->lineage,
                         (struct lineage){header->lineage->cluster_id, header->lineage->epoch}) &&
           (replica->log.long_lived || header->floor_index > header->position->index) &&
           stored_configuration_fits(header->position->configuration, replica->id,
                                     replica->host->options.node_id);
}

/* For an offer that holds no place yet. VERDICT_SEND_FROM if it may have one. */
static snapshot_verdict admit(const struct replica *replica, const snapshot_manifest *manifest)
{
    struct host *host = replica->host;
    const struct incoming *incoming = replica->incoming;
    uint64_t max_bytes = transfer_get_tuning(host)->max_bytes;
    if (max_bytes != 0 && manifest->decoded_bytes > max_bytes) {
        return VERDICT(TOO_LARGE);
    }
    if ((incoming != NULL && (incoming->has_place || incoming->phase >= VERIFYING)) ||
        !has_free_place(host, manifest)) {
        return VERDICT(BUSY);
    }
    /* What is left of a spool that resumes is checked as it comes. */
    bool resumes = incoming != NULL && incoming->spool.tag == manifest->tag;
    uint64_t bytes = manifest->decoded_bytes + (resumes ? 0 : manifest->stored_bytes);
    return transfer_has_room(host, bytes, manifest->decoded_bytes) ? VERDICT(SEND_FROM)
                                                                   : VERDICT(NO_SPACE);
}

static void hear(struct incoming *incoming, uint64_t from_node_id, const snapshot_message *message)
{
    struct host *host = incoming->replica->host;
    incoming->sender_node_id = from_node_id;
    incoming->round = message->round;
    incoming->heard_ms = host->now_ms;
    if (!incoming->has_place) {
        set_place(incoming, true);
        timers_set(&host->timers, &incoming->timer, host->now_ms + transfer_get_idle_ms(host));
    }
}

static void accept_offer(struct replica *replica, uint64_t from_node_id,
                         const snapshot_message *message)
{
    if (replica->incoming != NULL && replica->incoming->spool.tag != message->tag) {
        receiving_stop(replica);
    }
    struct incoming *incoming = replica->incoming;
    if (incoming == NULL) {
        incoming = add(replica, message->tag);
        incoming->phase = SPOOLING;
    }
    if (incoming->manifest == NULL) {
        incoming->manifest =
            message_unpack(message->offer->base.descriptor,
                           message_pack(&message->offer->base, &incoming->arena), &incoming->arena);
    }
    hear(incoming, from_node_id, message);
    advance(incoming);
    if (incoming->phase == SPOOLING) {
        replica->host->snapshots.counts.resumed += incoming->expected_offset > 0;
        tell_sender(incoming, VERDICT(SEND_FROM), incoming->expected_offset);
    } else {
        tell_sender(incoming, VERDICT(WORKING), incoming->work_count);
    }
}

static bool is_from_sender(const struct incoming *incoming, uint64_t from_node_id,
                           const snapshot_message *message)
{
    return incoming != NULL && incoming->spool.tag == message->tag &&
           incoming->sender_node_id == from_node_id;
}

static snapshot_verdict judge_offer(const struct replica *replica, uint64_t from_node_id,
                                    const snapshot_message *message)
{
    const Flotilla__Disk__V1__SnapshotHeader *header = message->offer->header;
    const struct incoming *incoming = replica->incoming;
    if (message->replica_id == replica->id && filling_is_likely(replica)) {
        return VERDICT(BUSY);
    }
    if (message->replica_id != replica->id ||
        (replica->install == NULL && !can_install(replica, from_node_id, header))) {
        return VERDICT(NO_REPLICA);
    }
    if (header == NULL) {
        return VERDICT(DAMAGED);
    }
    if (snapshot_header_is_later(header, replica->host->options.payload_version)) {
        transfer_stop_for_version(replica);
    }
    if (!fits_replica(replica, message)) {
        return VERDICT(DAMAGED);
    }
    if (replica->install != NULL) {
        return install_get_tag(replica->install) == message->tag ? VERDICT(WORKING) : VERDICT(BUSY);
    }
    if (is_held(replica, message->offer)) {
        return VERDICT(HELD);
    }
    return is_from_sender(incoming, from_node_id, message) && incoming->has_place
               ? VERDICT(SEND_FROM)
               : admit(replica, message->offer);
}

void receiving_take_offer(struct replica *replica, uint64_t from_node_id,
                          const snapshot_message *message)
{
    snapshot_verdict verdict = judge_offer(replica, from_node_id, message);
    if (verdict == VERDICT(SEND_FROM)) {
        accept_offer(replica, from_node_id, message);
        return;
    }
    reply(replica, from_node_id, message, verdict,
          verdict == VERDICT(WORKING) ? install_count_steps(replica->install) : 0);
    if (verdict == VERDICT(HELD) && is_from_sender(replica->incoming, from_node_id, message)) {
        receiving_stop(replica);
    }
}

/* A piece that is of no use gets no answer, so the sender offers again and learns why. */
void receiving_take_piece(struct replica *replica, uint64_t from_node_id,
                          const snapshot_message *message)
{
    struct incoming *incoming = replica->incoming;
    if (!is_from_sender(incoming, from_node_id, message) || message->replica_id != replica->id ||
        incoming->phase != SPOOLING ||
        !(incoming->has_place || has_free_place(replica->host, incoming->manifest))) {
        return;
    }
    hear(incoming, from_node_id, message);
    uint64_t offset = message->piece->offset;
    struct slice data = slice_from_field(message->piece->data);
    if (offset > incoming->expected_offset) {
        tell_sender(incoming, VERDICT(SEND_FROM), incoming->expected_offset);
    } else if (data.size > incoming->manifest->stored_bytes - offset) {
        conclude(incoming, VERDICT(DAMAGED));
    } else if (!transfer_has_room(replica->host, data.size, incoming->manifest->decoded_bytes)) {
        conclude(incoming, VERDICT(NO_SPACE));
    } else if (offset + data.size > incoming->expected_offset &&
               incoming->gathered.size < MAX_GATHERED_BYTES) {
        buffer_append(&incoming->gathered, slice_skip(data, incoming->expected_offset - offset));
        incoming->expected_offset = offset + data.size;
        advance(incoming);
    }
}

/* ---- From the rest of the host ---- */

bool receiving_adopt_spool(struct replica *replica, struct spool_id spool)
{
    bool useful = replica->install != NULL ? install_get_tag(replica->install) == spool.tag
                                           : replica->raft != NULL && replica->incoming == NULL;
    if (useful) {
        add(replica, spool.tag)->phase = replica->install != NULL ? INSTALLING : SCANNING;
    }
    return useful;
}

bool receiving_is_under_way(const struct replica *replica)
{
    return replica->incoming != NULL && replica->incoming->has_place;
}

void receiving_report_installed(struct replica *replica)
{
    conclude(replica->incoming, VERDICT(HELD));
}
