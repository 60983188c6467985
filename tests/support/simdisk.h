/*
 * A disk in memory, behind common/file.h, that keeps only the promises of a real one.
 *
 * At a power cut each sector that was not synced is kept or lost by chance, and so is each change
 * of a file's size and of a directory. A failed sync loses sectors and, as Linux does, goes on
 * showing them and never tries them again. Relative paths only; "." exists.
 */
#ifndef TESTS_SUPPORT_SIMDISK_H
#define TESTS_SUPPORT_SIMDISK_H

#include "common/file.h"

enum {
    SIMDISK_CRASH = -1
};

/* Replaces the file system with an empty disk, until simdisk_unmount or the end of the test. */
void simdisk_mount(uint64_t seed);
void simdisk_unmount(void);

/*
 * Lets this many changing calls pass, and fails the next with this errno; a write does part of its
 * work first. After SIMDISK_CRASH every call fails until the power is cut. Code 0 disarms.
 */
void simdisk_fail_after(size_t calls, int code);
bool simdisk_has_failed(void);

/* Makes every write that would lengthen a file fail with ENOSPC, until one is shortened. */
void simdisk_fill(void);

/* No file may be open. */
void simdisk_cut_power(void);

struct simdisk_counts {
    size_t reads;
    size_t writes;
    size_t syncs;
};

/* Since the last call. */
struct simdisk_counts simdisk_take_counts(void);

/* A file's bytes as programs see them, to examine or damage. NULL if there is no such file. */
struct buf *simdisk_contents(const char *path);

#endif
