#pragma once

/* From now on jansson wipes the memory that it lets go. Call it before parsing a credential. */
void json_wipe_on_free(void);
