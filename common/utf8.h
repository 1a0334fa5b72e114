#ifndef COMMON_UTF8_H
#define COMMON_UTF8_H

#include <stddef.h>
#include <stdint.h>

#define UTF8_LONGEST 4

/* Writes one valid character, whatever the program's locale. Returns the number of bytes. */
static inline size_t utf8_encode(uint32_t code, char bytes[UTF8_LONGEST])
{
    static const unsigned char leads[UTF8_LONGEST] = {0x00, 0xc0, 0xe0, 0xf0};
    size_t more = (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    for (size_t i = more; i > 0; i--, code >>= 6) {
        bytes[i] = (char)(0x80 | (code & 0x3f));
    }
    bytes[0] = (char)(leads[more] | code);
    return more + 1;
}

#endif
