#include "common/shell_word.h"

#include <stdbool.h>
#include <string.h>

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_"

void print_shell_word(FILE *file, const char *word)
{
    bool needs_quotes = word[0] == '\0' || word[strspn(word, PLAIN)] != '\0';
    fputs(needs_quotes ? "'" : "", file);
    for (const unsigned char *at = (const unsigned char *)word; *at != '\0'; at++) {
        if (*at < ' ' || *at == 0x7f) {
            fprintf(file, "'$'\\x%02x''", *at);
        } else if (*at == '\'') {
            fputs("'\\''", file);
        } else {
            putc(*at, file);
        }
    }
    fputs(needs_quotes ? "'" : "", file);
}
