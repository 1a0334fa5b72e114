/* The parser of every command. It is not getopt_long, which takes abbreviations, keeps the sign in
 * -o=DIR, takes the next flag for a missing value, and cannot read `--quiet off`. */
#ifndef CLI_COMMAND_LINE_H
#define CLI_COMMAND_LINE_H

#include "cli/command_table.h"

/* Puts the flags among `words` into `options`, or into `settings` and their variables, and leaves
 * only the operands. It stops at --help. False after one line with the cause. */
bool command_line_read(const struct command *command, char **words);

#endif
