/* Requests of the public API, with their tokens and cursors, through checking, routing and the
 * state machines. No request may stop a node. */
#include <stdio.h>

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/script.h"

static void play(struct slice input)
{
    struct player player = {0};
    const Fuzz__Script *script = player_read_script(&player, input);
    if (script != NULL) {
        player_start(&player);
        for (size_t i = 0; i < script->n_steps; i++) {
            player_take_step(&player, player.cluster->nodes, script->steps[i]);
        }
        player_finish(&player);
    }
}

static void run(struct slice input)
{
    fuzz_survive_stop(play, input);
}

/* NULL unless the request has a single string there. */
static char **find_name(ProtobufCMessage *request, const ProtobufCFieldDescriptor *field)
{
    char *base = (char *)request;
    bool is_other_case = (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) != 0 &&
                         *(const uint32_t *)(base + field->quantifier_offset) != field->id;
    return field->type != PROTOBUF_C_TYPE_STRING || field->label == PROTOBUF_C_LABEL_REPEATED ||
                   is_other_case
               ? NULL
               : (char **)(base + field->offset);
}

/* Each call with each of its names unknown. A look-up then ends the call, and frees its arena,
 * while the handler still runs. */
static void add_seed_of_unknown_names(const Fuzz__Script *sample)
{
    struct buffer seed = {0};
    for (size_t i = 0; i < sample->n_steps; i++) {
        char unknown[32]; /* Of its own, since an earlier call may have made its name known. */
        (void)snprintf(unknown, sizeof unknown, "unknown%zu", i);
        Fuzz__Script one = FUZZ__SCRIPT__INIT;
        one.n_steps = 1;
        one.steps = &sample->steps[i];
        ProtobufCMessage *request = step_get_request(sample->steps[i]);
        for (size_t j = 0; request != NULL && j < request->descriptor->n_fields; j++) {
            char **name = find_name(request, &request->descriptor->fields[j]);
            if (name != NULL) {
                char *known = *name;
                *name = unknown;
                message_append(&one.base, &seed);
                *name = known;
            }
        }
    }
    fuzz_add_seed(buffer_slice(&seed));
    buffer_free(&seed);
}

static void make_seeds(void)
{
    struct arena arena = {0};
    const Fuzz__Samples *samples = script_get_samples(&arena);
    for (size_t i = 0; i < samples->n_scripts; i++) {
        const Fuzz__Script *script = samples->scripts[i];
        struct player player = {0};
        player_play_sample(&player, script);
        fuzz_add_seed(message_pack(&script->base, &arena));
        add_seed_of_unknown_names(script);
        player_finish(&player);
        ASSERT(player.failed_calls == 0);
    }
    fuzz_add_seed(message_pack(&samples->refused->base, &arena));
    add_seed_of_unknown_names(samples->refused);
    arena_free(&arena);
}

const struct fuzz_target api_calls_target = {"api_calls", run, make_seeds, true};
