#include "analysis/report/output/terminal.h"

#include "analysis/report/words.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define WIDTH 100
#define NAME_WIDTH 44

/* Prints up to `most` characters, none of which can steer the terminal. Returns how many. */
static int put_safely(const char *text, const char *end, int most)
{
    int count = 0;
    for (; text < end && count < most; count++) {
        uint32_t code;
        size_t length = read_character(text, &code);
        if (length == 0 || steers_display(code)) {
            putchar('?');
        } else {
            fwrite(text, 1, length, stdout);
        }
        text += length > 0 ? length : 1;
    }
    return count;
}

/* A number stays on the line of its unit, and of the word "rank". */
static const char *end_of_word(const char *word)
{
    const char *end = strchrnul(word + 1, ' ');
    while (*end != '\0' && (isdigit((unsigned char)end[-1]) || strncmp(word, " rank ", 6) == 0)) {
        word = end;
        end = strchrnul(word + 1, ' ');
    }
    return end;
}

void print_wrapped(const char *lead, const char *format, ...)
{
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    int indent = printf("%s", lead);
    int column = indent;
    for (const char *word = text; *word != '\0';) {
        const char *end = end_of_word(word);
        if (column > indent && column + (end - word) > WIDTH) {
            printf("\n%*s", indent, "");
            column = indent;
            word++;
        }
        column += put_safely(word, end, INT_MAX);
        word = end;
    }
    putchar('\n');
}

void print_row_name(const char *name)
{
    /* The end of a long name is kept, since it holds the line. */
    size_t length = strlen(name);
    int used = printf("  ");
    if (length > NAME_WIDTH) {
        used += put_safely(name, name + length, NAME_WIDTH / 2 - 2);
        used += printf("..");
        name += length - NAME_WIDTH / 2;
        while ((*name & 0xc0) == 0x80) {
            name++;
        }
    }
    used += put_safely(name, name + strlen(name), NAME_WIDTH);
    printf("%*s", NAME_WIDTH + 2 - used, "");
}

void print_table_title(const char *title, size_t count, size_t rows)
{
    char text[NAME_WIDTH * 2];
    snprintf(text, sizeof text, count > rows ? "%s (%zu of %zu)" : "%s", title, rows, count);
    printf("\n%-*s", NAME_WIDTH + 2, text);
}
