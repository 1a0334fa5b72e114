/* The commands and their flags, for the parser, the help, the man page and the completion. */
#ifndef CLI_COMMAND_TABLE_H
#define CLI_COMMAND_TABLE_H

#include "common/flag.h"

enum operands {
    OPERANDS_NONE,
    OPERANDS_FOLDER,
    OPERANDS_TWO_FOLDERS,
    OPERANDS_PROGRAM, /* and its arguments, so it ends the flags */
};

struct command {
    const char *name;
    int (*run)(char **operands);
    enum command_bit bit;
    enum operands operands;
    const char *operand_noun;
    const char *stray_word_advice; /* or null */
    const char *help;
};

extern const struct command commands[];
extern const size_t command_count;

/* The command's flags in turn, and then null. `*cursor` starts at 0. */
const struct flag *command_next_flag(const struct command *command, size_t *cursor);

/* What follows its name, as in "[FLAGS] DIR". */
const char *command_arguments(const struct command *command);

#endif
