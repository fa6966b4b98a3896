/* The only capabilities that the container has. */
#pragma once

struct capability {
    const char *name; /* NULL ends the table */
    int bit;
};

extern const struct capability capabilities[];
