/* `flotilla dev`: runs a local cluster of child processes until a signal stops it. */
#pragma once

/* argv[0] is the subcommand. Returns the exit code. */
int dev_main(int argc, char **argv);
