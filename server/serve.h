/* `flotilla serve`: runs one node until a signal stops it. */
#pragma once

/* argv[0] is the subcommand. Returns the exit code. */
int serve_main(int argc, char **argv);
