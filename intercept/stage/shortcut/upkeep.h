#ifndef INTERCEPT_STAGE_SHORTCUT_UPKEEP_H
#define INTERCEPT_STAGE_SHORTCUT_UPKEEP_H

#include "intercept/stage/layer.h"
#include "intercept/stage/shortcut/exports.h"
#include "intercept/stage/shortcut/imports.h"
#include "intercept/stage/shortcut/slots.h"

/* For each call of the program's own with a GPU buffer: opens the short cuts to this rank, and
 * brings the mappings on both sides up to date. */
static inline void shortcuts_keep_up(struct memory near)
{
    node_welcome(near);
    layer_lock(&sender_lock);
    if (exports_sweep_is_due()) {
        slots_reclaim();
        exports_sweep();
    }
    layer_unlock(&sender_lock);
    imports_tend(near);
}

#endif
