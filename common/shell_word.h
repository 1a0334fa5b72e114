#ifndef COMMON_SHELL_WORD_H
#define COMMON_SHELL_WORD_H

#include <stdio.h>

/* With quotes if a shell needs them, and never with a control character. */
void print_shell_word(FILE *file, const char *word);

#endif
