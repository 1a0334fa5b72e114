/* AddressSanitizer's shared runtime ends a program in which another library comes before it, as a
 * preloaded one does. That guards the C library's functions that it replaces, and the layer has
 * none of those. */
#ifndef COMMON_SANITIZER_H
#define COMMON_SANITIZER_H

#define ASAN_MAY_COME_LATER "verify_asan_link_order=0"

#endif
