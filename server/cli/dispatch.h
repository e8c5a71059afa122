/* Finds the command on a command line, and runs it. */
#pragma once

/* Returns the exit code. */
int dispatch_command_line(int argc, char **argv);
