/* Takes the examples out of a page of the documentation. */
#ifndef TESTS_SUPPORT_PAGE_H
#define TESTS_SUPPORT_PAGE_H

/* The rest of the next code block that starts with the heading; NULL if there is none. */
char *page_next_block(const char **page, const char *heading);

/* All those blocks, one after the other. */
const char *page_all_blocks(const char *page, const char *heading);

#endif
