#include "trace/python/text.h"

#include "common/utf8.h"

#include <string.h>

static uint32_t character_at(struct python_text text, size_t at)
{
    return text.width == 1   ? PYTHON_FIELD(uint8_t, text.characters, at)
           : text.width == 2 ? PYTHON_FIELD(uint16_t, text.characters, at)
                             : PYTHON_FIELD(uint32_t, text.characters, at);
}

static size_t encode(uint32_t character, char bytes[UTF8_LONGEST])
{
    if (character >= 0xdc80 && character <= 0xdcff) {
        /* Python's stand-in for a byte of a file's name that it could not decode. */
        bytes[0] = (char)character;
        return 1;
    }
    if (character == 0 || (character >= 0xd800 && character <= 0xdfff)) {
        character = '?';
    }
    return utf8_encode(character, bytes);
}

size_t python_text_encode(struct python_text text, char *output, size_t room)
{
    size_t used = 0;
    for (size_t at = 0; at < text.size; at += text.width) {
        char bytes[UTF8_LONGEST];
        size_t count = encode(character_at(text, at), bytes);
        if (used + count >= room) {
            break;
        }
        memcpy(output + used, bytes, count);
        used += count;
    }
    output[used] = '\0';
    return used + 1;
}
