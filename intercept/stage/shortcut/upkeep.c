#include "intercept/stage/shortcut/upkeep.h"

#include "intercept/stage/layer.h"
#include "intercept/stage/shortcut/exports.h"
#include "intercept/stage/shortcut/imports.h"
#include "intercept/stage/shortcut/slots.h"

void shortcuts_keep_up(struct memory near)
{
    node_welcome(near);
    imports_tend(near);
}

void shortcuts_report_freed(void)
{
    if (layer.has_neighbours && exports_sweep_is_due()) {
        layer_lock(&sender_lock);
        slots_reclaim();
        exports_sweep();
        layer_unlock(&sender_lock);
    }
}

void shortcuts_unmap_freed(void)
{
    if (layer.has_neighbours) {
        imports_close_stale();
    }
}
