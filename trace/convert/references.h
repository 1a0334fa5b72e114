/* From the numbers in a rank's journal to those of its catalog. Whatever the journal does not
 * define is TRACE_NO_ID. */
#ifndef TRACE_CONVERT_REFERENCES_H
#define TRACE_CONVERT_REFERENCES_H

#include "trace/convert/catalog.h"
#include "trace/convert/rank_journal.h"

#include <otf2/OTF2_Definitions.h>

struct function_reference {
    const char *name;
    enum call_group group;
    uint32_t region;
};

struct comm_reference {
    uint32_t number;
    uint32_t peer_count;
    uint32_t window_count; /* of a communicator */
    uint32_t comm;         /* a window's; a communicator's own */
};

static const struct comm_reference no_comm = {TRACE_NO_ID, 0, 0, TRACE_NO_ID};

struct references {
    struct rank_journal *journal;
    struct catalog *catalog;
    uint32_t kinds[MEMORY_KIND_COUNT]; /* strings */
    uint32_t paths[PATH_COUNT];
    ARRAY_OF(struct function_reference) functions;
    ARRAY_OF(struct comm_reference) comms;
    ARRAY_OF(struct comm_reference) windows;
    struct map sites;
    bool defers_sites;
    struct map named_regions;
};

void references_start(struct references *references, struct rank_journal *journal,
                      struct catalog *catalog);

/* Catches up with the journal's communicators and windows. */
void references_update(struct references *references);

/* Adds the names that these had in the end. */
void references_add_names(struct references *references);
void references_free(struct references *references);

/* Null if it is unknown. */
const struct function_reference *reference_function(const struct references *references,
                                                    uint32_t function);
uint32_t reference_function_region(struct references *references, uint32_t function);
struct comm_reference reference_window(const struct references *references, uint32_t window);
uint32_t reference_group(struct references *references, uint64_t group);
uint32_t reference_site(struct references *references, uint32_t site);

/* Finding a site's source loads a library and much memory, which a running program is spared. Its
 * events then hold the journal's own number, and their location maps that. */
static inline uint32_t reference_site_of_event(struct references *references, uint32_t site)
{
    if (!references->defers_sites) {
        return reference_site(references, site);
    }
    return site < references->journal->definitions[DEFINE_SITE].count ? site : TRACE_NO_ID;
}

static inline struct comm_reference reference_comm(const struct references *references,
                                                   uint32_t comm)
{
    return comm < references->comms.count ? references->comms.items[comm] : no_comm;
}

/* A region that one of the journal's texts names, or else `fallback`. */
uint32_t reference_named_region(struct references *references, uint32_t text, const char *fallback,
                                OTF2_RegionRole role, OTF2_Paradigm paradigm);

/* The innermost frame of a site, as strings of the catalog. */
struct site_place {
    uint32_t function;
    uint32_t file;
    uint32_t line;
};
struct site_place reference_site_place(struct references *references, uint32_t site);

#endif
