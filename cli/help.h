#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "cli/command_table.h"

void help_print_overview(void);
void help_print_command(const struct command *command);

/* Its first line is not indented. */
void help_print_flag(const struct flag *flag);

/* Whether its placeholder stands for words that it does not show. */
bool help_must_list_words(const struct flag *flag);

#endif
