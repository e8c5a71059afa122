/* Requests of the public API, with their tokens and page tokens, through checking, routing and the
 * state machines. No request may stop a node. */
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

static void make_seeds(void)
{
    struct arena arena = {0};
    const Fuzz__Samples *samples = script_get_samples(&arena);
    for (size_t i = 0; i < samples->n_scripts; i++) {
        const Fuzz__Script *script = samples->scripts[i];
        struct player player = {0};
        player_start(&player);
        for (size_t j = 0; j < script->n_steps; j++) {
            player_fill_tokens(&player, script->steps[j]);
            player_take_step(&player, player.cluster->nodes, script->steps[j]);
        }
        fuzz_add_seed(message_pack(&script->base, &arena));
        player_finish(&player);
        ASSERT(player.failed_calls == 0);
    }
    arena_free(&arena);
}

const struct fuzz_target api_calls_target = {"api_calls", run, make_seeds, true};
