/* What an editor may put at the start of a file. */
#ifndef ANALYSIS_SAVED_TEXT_H
#define ANALYSIS_SAVED_TEXT_H

#include <string.h>

#define UTF8_MARK "\xef\xbb\xbf"

static inline size_t byte_order_mark_size(const char *text)
{
    return strncmp(text, UTF8_MARK, strlen(UTF8_MARK)) == 0 ? strlen(UTF8_MARK) : 0;
}

#endif
