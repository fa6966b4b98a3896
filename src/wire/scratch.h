/* Where things are in a scratch sandbox. docs/protocol.md describes the conversations. */
#pragma once

#define PLACE_PROJECT "/workspace/project"

#define VAR_SCRATCH_ID "SANDBOX_ID"
#define VAR_SCRATCH_MODE "SANDBOX_MODE"

/* The `place` of a SCRATCH_FILE. */
#define INTO_PACKS "packs"
#define INTO_OFFERED "offered" /* root's, in PLACE_OFFERED */
#define INTO_HOME "home"
