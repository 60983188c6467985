/* The files of monitor/page/, as they were when the program was built. */
#ifndef MONITOR_PAGE_H
#define MONITOR_PAGE_H

struct page_file {
    const char *path; /* in a request */
    const char *media;
    const char *text;
};

/* NULL if there is none. */
const struct page_file *page_find(const char *path);

#endif
