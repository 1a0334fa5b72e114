/* The tool's side of NVTX. It needs no CUPTI, so ranges are recorded even when that is taken. */
#include "intercept/cuda/activity/hooks/hooks.h"

#include "common/map.h"
#include "common/utf8.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_WIDE_NAME = 1024 /* in bytes of UTF-8 */
};

static const char *to_utf8(const wchar_t *wide, char text[LONGEST_WIDE_NAME])
{
    char *end = text;
    for (; wide && *wide && end + UTF8_LONGEST < text + LONGEST_WIDE_NAME; wide++) {
        uint32_t code = (uint32_t)*wide;
        code = code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0xfffd : code;
        end += utf8_encode(code, end);
    }
    *end = '\0';
    return text;
}

static int push(const char *name)
{
    if (connected_hooks && connected_hooks->wants_ranges) {
        connected_hooks->push_range(name);
    }
    return NVTX_NO_PUSH_POP_TRACKING;
}

static int push_wide(const wchar_t *name)
{
    char text[LONGEST_WIDE_NAME];
    return push(to_utf8(name, text));
}

static int push_described(const nvtxEventAttributes_t *range)
{
    switch (range ? range->messageType : NVTX_MESSAGE_UNKNOWN) {
    case NVTX_MESSAGE_TYPE_ASCII:
        return push(range->message.ascii);
    case NVTX_MESSAGE_TYPE_UNICODE:
        return push_wide(range->message.unicode);
    case NVTX_MESSAGE_TYPE_REGISTERED:
        return push((const char *)range->message.registered);
    default:
        return push(NULL);
    }
}

static int pop(void)
{
    if (connected_hooks && connected_hooks->wants_ranges) {
        connected_hooks->pop_range();
    }
    return NVTX_NO_PUSH_POP_TRACKING;
}

static int push_in_domain(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *range)
{
    (void)domain;
    return push_described(range);
}

static int pop_in_domain(nvtxDomainHandle_t domain)
{
    (void)domain;
    return pop();
}

/* A handle is a lasting copy of the text. Some programs register one text again and again. */
static void *keep_text(const char *text)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct map texts;
    text = text ? text : "";
    uint64_t key = hash_bytes(0, text, strlen(text));
    pthread_mutex_lock(&lock);
    char *kept = map_get(&texts, key);
    if ((!kept || strcmp(kept, text) != 0) && (kept = strdup(text))) {
        (void)map_put(&texts, key, kept);
    }
    pthread_mutex_unlock(&lock);
    return kept;
}

static void *keep_wide_text(const wchar_t *wide)
{
    char text[LONGEST_WIDE_NAME];
    return keep_text(to_utf8(wide, text));
}

static nvtxStringHandle_t register_text(nvtxDomainHandle_t domain, const char *text)
{
    (void)domain;
    return keep_text(text);
}

static nvtxStringHandle_t register_wide_text(nvtxDomainHandle_t domain, const wchar_t *text)
{
    (void)domain;
    return keep_wide_text(text);
}

static void install(const NvtxExportTableCallbacks *tables, NvtxCallbackModule module,
                    unsigned slot, NvtxFunctionPointer function)
{
    NvtxFunctionTable table;
    unsigned size;
    if (tables->GetModuleFunctionTable(module, &table, &size) && slot < size && table[slot]) {
        *table[slot] = function;
    }
}

HOOKS_EXPORT int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);

/* Called once for each library of the program that uses NVTX. */
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
    const NvtxExportTableCallbacks *tables = get_table(NVTX_ETID_CALLBACKS);
    if (!tables) {
        return 0;
    }
#define INSTALL(module, name, function)                                                            \
    install(tables, NVTX_CB_MODULE_##module, NVTX_CBID_##module##_##name,                          \
            (NvtxFunctionPointer)(function))
    INSTALL(CORE, RangePushA, push);
    INSTALL(CORE, RangePushW, push_wide);
    INSTALL(CORE, RangePushEx, push_described);
    INSTALL(CORE, RangePop, pop);
    INSTALL(CORE2, DomainRangePushEx, push_in_domain);
    INSTALL(CORE2, DomainRangePop, pop_in_domain);
    INSTALL(CORE2, DomainRegisterStringA, register_text);
    INSTALL(CORE2, DomainRegisterStringW, register_wide_text);
    INSTALL(CORE2, DomainCreateA, keep_text);
    INSTALL(CORE2, DomainCreateW, keep_wide_text);
    return 1;
}
