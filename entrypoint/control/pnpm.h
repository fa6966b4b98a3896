#pragma once

/* pnpm keeps its store on the project's file system, so in the repository, unless it is told of
 * one. Before version 11 it listens only to a file in the home. Runs as the user. */
void pnpm_set_store(void);
