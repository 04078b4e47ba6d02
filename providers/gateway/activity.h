/* The file whose time tells the broker that a sandbox is using the network. Safe from any thread. */
#pragma once

enum {
    ACTIVITY_TICK_MS = 400, /* How often to call, for as long as something lasts. */
};

/* Touches the file, unless that was done just now. */
void activity_note(void);
