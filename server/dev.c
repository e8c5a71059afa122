/* Reads the flags of `flotilla dev`, prepares its directory and hands over to the supervisor. */
#include "server/cli/commands.h"
#include "server/cli/help.h"
#include "server/dev/supervisor.h"

static const struct flag dev_flags[] = {
    {"nodes", FLAG_NUMBER, offsetof(struct dev_layout, node_count), "N",
     "How many nodes: 3, or as many as the directory has.", .min = 1, .max = DEV_MAX_NODE_COUNT},
    {"dir", FLAG_TEXT, offsetof(struct dev_layout, directory), "DIR",
     "Where the nodes keep their data and logs.", .fallback = "./flotilla-dev"},
    {"port", FLAG_NUMBER, offsetof(struct dev_layout, first_port), "PORT",
     "The first node's port: 7400, or the one that the directory has. Each node takes three "
     "ports, and the next starts ten higher.",
     .min = 1, .max = DEV_MAX_PORT},
    {0},
};

static int dev_main(int argc, char **argv)
{
    struct dev_layout layout = {0};
    struct flag_set set = {dev_flags, &layout};
    struct flag_arguments arguments = {0};
    struct flag_error error;
    struct refusal refusal = {0};
    flags_apply_defaults(set);
    if (!flags_parse(&set, 1, argc, argv, &arguments, &error)) {
        refuse(&refusal, EXIT_CODE_USAGE, "%s", error.message);
    } else if (arguments.words.count > 0) {
        refuse(&refusal, EXIT_CODE_USAGE, "unexpected argument '%s': dev takes only flags",
               arguments.words.items[0]);
    }
    VECTOR_FREE(&arguments.words);

    if (arguments.wants_help) {
        help_print_command(&dev_command, stdout);
        return EXIT_CODE_CLEAN;
    }
    if (refusal.exit_code != EXIT_CODE_CLEAN || !dev_layout_prepare(&layout, &refusal)) {
        (void)fprintf(stderr, "flotilla dev: %s\n", refusal.message);
        return (int)refusal.exit_code;
    }
    return dev_supervise(&layout);
}

const struct command dev_command = {
    .name = "dev",
    .arguments = "",
    .summary = "Run a local cluster to try things on",
    .details = "Its nodes are real processes on this machine, and run until Ctrl-C. One that you\n"
               "kill is started again after a few seconds. FLOTILLA_* settings reach every node.",
    .examples = "flotilla dev\n"
                "flotilla dev --nodes 5 --dir /tmp/five --port 8400",
    .flags = dev_flags,
    .main = dev_main,
};
