/* The release. The package takes both from here, and they must be the newest in CHANGELOG.md. */
#ifndef COMMAND_VERSION_H
#define COMMAND_VERSION_H

#define PENSTOCK_VERSION "0.1.0"
#define PENSTOCK_RELEASE_DATE "2027-01-02"

#endif
