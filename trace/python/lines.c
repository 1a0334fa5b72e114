#include "trace/python/lines.h"

#include <stdbool.h>

/* Pairs: the bytes since the last change of line, and the change. */
static struct python_line line_of_3_9(const uint8_t *table, size_t size, int64_t position)
{
    struct python_line line = {0};
    for (int64_t start = 0; line.table_used + 2 <= size;) {
        const uint8_t *pair = table + line.table_used;
        line.table_used += 2;
        start += pair[0];
        if (start > position) {
            break;
        }
        line.below_first += (int8_t)pair[1];
    }
    return line;
}

/* Pairs: the bytes of a range, and its change of line. */
static struct python_line line_of_3_10(const uint8_t *table, size_t size, int64_t position)
{
    struct python_line line = {0};
    for (int64_t end = 0; end <= position && line.table_used + 2 <= size; line.table_used += 2) {
        const uint8_t *pair = table + line.table_used;
        bool has_line = (int8_t)pair[1] != INT8_MIN;
        end += pair[0];
        line.below_first += has_line ? (int8_t)pair[1] : 0;
    }
    return line;
}

/* Six bits to a byte, the lowest first, and the sign in the lowest of all. */
static int64_t signed_number(const uint8_t *bytes, size_t size)
{
    uint64_t number = 0;
    for (size_t i = 0; i < size && i < 6; i++) {
        number |= (uint64_t)(bytes[i] & 0x3f) << (6 * i);
        if ((bytes[i] & 0x40) == 0) {
            break;
        }
    }
    return (number & 1) != 0 ? -(int64_t)(number >> 1) : (int64_t)(number >> 1);
}

/* Only the first byte of an entry has the top bit. Below it are a form and a number of
 * instructions. */
static struct python_line line_of_3_11(const uint8_t *table, size_t size, int64_t position)
{
    enum {
        SAME_LINE = 10,
        TWO_LINES_ON = 12,
        WITHOUT_COLUMNS = 13,
        LONG_FORM = 14
    };
    struct python_line line = {0};
    size_t at = 0;
    for (int64_t end = 0; end <= position && at < size;) {
        int form = table[at] >> 3 & 0xf;
        end += (int64_t)((table[at] & 7) + 1) * INSTRUCTION_SIZE;
        at++;
        if (form >= SAME_LINE && form <= TWO_LINES_ON) {
            line.below_first += form - SAME_LINE;
        } else if (form == WITHOUT_COLUMNS || form == LONG_FORM) {
            line.below_first += signed_number(table + at, size - at);
        }
        while (at < size && (table[at] & 0x80) == 0) {
            at++;
        }
    }
    line.table_used = at;
    return line;
}

struct python_line python_line_at(enum line_format format, const uint8_t *table, size_t size,
                                  int64_t position)
{
    return format == LINES_OF_3_9    ? line_of_3_9(table, size, position)
           : format == LINES_OF_3_10 ? line_of_3_10(table, size, position)
                                     : line_of_3_11(table, size, position);
}
