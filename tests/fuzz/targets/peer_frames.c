/* Frames from peers, into node 1's host, its cores, its state machines and its routes.
 *
 * While the input only forwards requests, the real peers stay and commit them. Once it speaks Raft,
 * sends a snapshot or owes a reply, they are cut off, and the input is all that node 1 hears. A
 * node may stop when a leader contradicts its log or has a later version, but nothing else may stop
 * it. */
#include "base/checksum.h"
#include "base/fields.h"
#include "flotilla/peer/v1/frame.pb-c.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/script.h"

enum { RAFT_MESSAGE_RUN_FIELD = 13 };

static struct slice repair_frame(struct player *player, struct slice bytes)
{
    const Flotilla__Peer__V1__Frame *frame =
        message_unpack(&flotilla__peer__v1__frame__descriptor, bytes, &player->arena);
    if (frame == NULL) {
        return bytes;
    }
    for (size_t i = 0; i < frame->n_envelopes; i++) {
        const Flotilla__Peer__V1__Envelope *envelope = frame->envelopes[i];
        if (envelope->body_case == FLOTILLA__PEER__V1__ENVELOPE__BODY_REQUEST) {
            envelope->request->payload_crc =
                checksum_crc32c(slice_from_field(envelope->request->payload));
        } else if (envelope->body_case == FLOTILLA__PEER__V1__ENVELOPE__BODY_RAFT) {
            struct slice run =
                fields_find(slice_from_field(envelope->raft), RAFT_MESSAGE_RUN_FIELD);
            fuzz_repair_run((uint8_t *)run.data, run.size);
            player->cluster->is_cut = true;
            fuzz_allow_stop();
        } else if (envelope->body_case == FLOTILLA__PEER__V1__ENVELOPE__BODY_SNAPSHOT) {
            player->cluster->is_cut = true;
            fuzz_allow_stop();
        }
    }
    return message_pack(&frame->base, &player->arena);
}

static void play(struct slice input)
{
    struct player player = {0};
    const Fuzz__Script *script = player_read_script(&player, input);
    if (script == NULL) {
        return;
    }
    player_start(&player);
    struct node *node = player.cluster->nodes;
    for (size_t i = 0; i < script->n_steps; i++) {
        const Fuzz__Step *step = script->steps[i];
        bool from_2 = step->kind_case == FUZZ__STEP__KIND_FRAME_FROM_NODE_2;
        if (from_2 || step->kind_case == FUZZ__STEP__KIND_FRAME_FROM_NODE_3) {
            struct slice frame = repair_frame(&player, slice_from_field(step->frame_from_node_2));
            host_receive_frame(router_get_host(loop_wake(node->loops)), from_2 ? 2 : 3, frame);
        }
        player.cluster->is_cut |= step_get_request(step) != NULL;
        for (size_t j = 1; player.cluster->is_cut && j < NODE_COUNT; j++) {
            node_stop(&player.cluster->nodes[j]);
        }
        player_take_step(&player, node, step);
    }
    player_finish(&player);
}

static void run(struct slice input)
{
    fuzz_survive_stop(play, input);
}

static void record_step(struct buffer *script, const Fuzz__Step *step)
{
    Fuzz__Script part = FUZZ__SCRIPT__INIT;
    part.n_steps = 1;
    part.steps = (Fuzz__Step **)&step;
    message_append(&part.base, script);
}

static void record_frame(void *script, uint64_t from_node_id, struct slice frame)
{
    Fuzz__Step step = FUZZ__STEP__INIT;
    step.kind_case =
        from_node_id == 2 ? FUZZ__STEP__KIND_FRAME_FROM_NODE_2 : FUZZ__STEP__KIND_FRAME_FROM_NODE_3;
    step.frame_from_node_2 = slice_to_field(frame);
    record_step(script, &step);
}

/* What node 1 hears while a sample is played to it, or to node 2. */
static void record_sample(size_t sample, size_t node_index)
{
    struct player player = {0};
    struct buffer seed = {0};
    const Fuzz__Script *script = script_get_samples(&player.arena)->scripts[sample];
    player_start(&player);
    player.cluster->overhear = record_frame;
    player.cluster->context = &seed;
    for (size_t i = 0; i < script->n_steps; i++) {
        const Fuzz__Step *step = script->steps[i];
        player_fill_tokens(&player, step);
        if (node_index == 0 || step->kind_case == FUZZ__STEP__KIND_WAIT_MS) {
            record_step(&seed, step);
        }
        player_take_step(&player, &player.cluster->nodes[node_index], step);
    }
    fuzz_add_seed(buffer_slice(&seed));
    player_finish(&player);
    buffer_free(&seed);
}

static void make_seeds(void)
{
    struct arena arena = {0};
    size_t count = script_get_samples(&arena)->n_scripts;
    arena_free(&arena);
    for (size_t i = 0; i < count; i++) {
        record_sample(i, 0);
        record_sample(i, 1);
    }
}

const struct fuzz_target peer_frames_target = {"peer_frames", run, make_seeds, true};
