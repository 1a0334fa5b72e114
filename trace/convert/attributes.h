/* The attributes of events. Those of a call's shape are worked out once, for all its calls. */
#ifndef TRACE_CONVERT_ATTRIBUTES_H
#define TRACE_CONVERT_ATTRIBUTES_H

#include "trace/convert/archive.h"
#include "trace/convert/references.h"

/* An Enter's site, kind, device, bytes, peer, tag and communicator. */
#define MOST_ATTRIBUTES 7

struct attributes {
    unsigned count;
    struct {
        OTF2_AttributeValue value;
        enum attribute name;
        OTF2_Type type;
    } items[MOST_ATTRIBUTES];
};

/* These append the attributes that apply. */
void attributes_of_site(struct attributes *attributes, struct references *references,
                        uint32_t site);
void attributes_of_envelope(struct attributes *attributes, const struct references *references,
                            uint32_t comm, uint64_t envelope);
void attributes_of_entry(struct attributes *attributes, struct references *references,
                         const struct call_shape *call);
void attributes_of_return(struct attributes *attributes, const struct references *references,
                          const struct call_shape *call);

/* Writing an event empties OTF2's list, so it is filled for each one. */
static inline void attributes_add_to(OTF2_AttributeList *list, const struct attributes *attributes)
{
    for (unsigned i = 0; i < attributes->count; i++) {
        OTF2_AttributeList_AddAttribute(list, attributes->items[i].name, attributes->items[i].type,
                                        attributes->items[i].value);
    }
}

#endif
